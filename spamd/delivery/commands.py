"""SMTP commands as text. MAIL and RCPT are relayed as the client spelled them, never rebuilt."""

import re
from collections.abc import Container, Mapping

LONGEST_COMMAND = 510  # RFC 5321, 4.5.3.1.4

# A quote that is never closed runs to the end. Trying each other reading would take square time.
_QUOTED = r'"(?:[^"\\]|\\.)*+"?+'
# Before its queue, Postfix passes on whatever it tolerates: display names, quotes, no brackets.
_PATH = re.compile(
    rf"""(?i:MAIL\ FROM|RCPT\ TO) \s*+ : \s*+
    (?: (?:[^"<=]++|{_QUOTED})*+ < (?P<inside> (?:[^">]++|{_QUOTED})*+ ) >
      | <?+ (?P<bare> (?:[^"\s]++|{_QUOTED})++ ) )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\+([0-9A-F]{2})")
_NEEDED_EXTENSION = dict.fromkeys(("RET", "ENVID", "NOTIFY", "ORCPT"), "DSN")
_NEEDED_EXTENSION["SMTPUTF8"] = "SMTPUTF8"


def address_in(command: str) -> str | None:
    """The bare address of a MAIL or RCPT command; None if it is neither."""
    found = _PATH.match(command)
    return found and (found["bare"] or found["inside"])


def fitted(command: str, extensions: Container[str]) -> str:
    """Return the command without parameters that a server with these extensions must refuse."""
    if ("DSN" in extensions and "SMTPUTF8" in extensions) or not (path := _PATH.match(command)):
        return command
    given = command[path.end() :].split()
    needs = [_NEEDED_EXTENSION.get(word.partition("=")[0].upper()) for word in given]
    kept = [word for word, need in zip(given, needs, strict=True) if not need or need in extensions]
    return command if kept == given else " ".join([path[0], *kept])


def xforward_commands(attributes: Mapping[str, str], offered: Container[str]) -> list[str]:
    commands: list[str] = []
    for name, value in attributes.items():
        if name in offered:
            if not commands or len(commands[-1]) + len(name) + len(value) + 2 > LONGEST_COMMAND:
                commands.append("XFORWARD")
            commands[-1] += f" {name}={value}"
    return commands


def xclient_command(attributes: Mapping[str, str]) -> str:
    """What is unknown is sent as such, or the server would go on assuming its last client."""
    # OpenDKIM defers the mail of a client that has no address at all.
    unknown = {"NAME": "[UNAVAILABLE]", "ADDR": "0.0.0.0", "PORT": "[UNAVAILABLE]"}
    known = {name: attributes[name] for name in unknown if xforward_value(attributes, name)}
    return "XCLIENT " + " ".join(f"{name}={value}" for name, value in (unknown | known).items())


def xforward_value(attributes: Mapping[str, str], name: str) -> str | None:
    """One attribute, decoded from xtext (RFC 3461, 4)."""
    value = attributes.get(name)
    if not value or value.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]"):
        return None
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
