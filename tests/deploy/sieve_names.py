"""Copy the table of folder names into the Sieve scripts: python -m tests.deploy.sieve_names"""

import re
import textwrap

from spamd.files import shipped
from spamd.mailboxes.roles import NAMES, NOT_SPAM, SPAM_WORDS, Role

SCRIPTS = [shipped("deploy") / "dovecot" / f"learn-{label}.sieve" for label in ("spam", "ham")]
_TABLE = re.compile(r"(?<=# BEGIN the table that `spamd learn` uses\n).*?(?=# END)", re.DOTALL)


def renewed(script):
    """The script with those expressions of the table that it uses."""
    table = {role.name.lower(): _names(role) for role in NAMES}
    table |= {"spam_words": f'set "spam_words" "{SPAM_WORDS}";\n'}
    table |= {"not_spam": f'set "not_spam" "{NOT_SPAM}";\n'}
    rules = _TABLE.sub("", script)
    return _TABLE.sub(
        lambda _: "".join(v for k, v in table.items() if f"${{{k}}}" in rules), script
    )


def _names(role):
    """A Sieve string cannot be folded, so the variable grows line by line."""
    variable = role.name.lower()
    names = " ".join(re.sub("[ -]", "[-_~]?", _lower(name)) for name in NAMES[role])
    first, *rest = textwrap.wrap(names, 70, break_on_hyphens=False, break_long_words=False)
    start = "^(inbox[./])?" if role is Role.JUNK else "(^|[./])"
    values = [first, *(f"${{{variable}}} {line}" for line in rest)]
    values = [value.replace(" ", "|").replace("~", " ") for value in values]
    values.append(f"{start}(${{{variable}}})[-_ 0-9()]*([./]|$)")
    return "".join(f'set "{variable}" "{value}";\n' for value in values)


def _lower(name):
    """As Sieve does it: only the letters of ASCII."""
    return name.encode().lower().decode()


if __name__ == "__main__":
    for file in SCRIPTS:
        file.write_text(renewed(file.read_text()))
