"""Write the reference from the definitions: `config/spamd.yaml`, and the table of commands.

Run `make reference` after changing a setting or a command. A test fails until then.
"""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec.structs import fields

from spamd.cli.main import COMMANDS, load_command
from spamd.settings.schema import Section, Settings

ROOT = Path(__file__).parent.parent
WIDTH, COMMENT_COLUMN = 100, 27
SETTINGS_HEAD = """\
# The settings of spamd, each with its default. Every key is optional.
#
# Relative paths start at this file. An address is HOST:PORT or unix:PATH.
# SIGHUP reloads the file; state_dir, database, workers and the sockets need a restart.
"""
# These defaults depend on the machine, so an example stands in for each, commented out.
EXAMPLES = {"state_dir": "/var/lib/spamd-filter", "workers": 2}
GUIDES = {
    "database.md": ("backup", "restore"),
    "console.md": ("password",),
    "deployment.md": ("serve", "completion"),
    "evaluating.md": ("evaluate",),
    "help-desk.md": ("allow", "block", "lists"),
    "history.md": ("history",),
    "install.md": ("init",),
    "protocols.md": ("filter",),
    "quarantine.md": ("quarantine",),
    "training.md": ("learn", "forget", "batches", "lessons", "undo", "status", "retrain", "users"),
    "troubleshooting.md": ("doctor",),
}

# A key's definition, with the comment lines above it and the comment at its end.
_DEFINITION = re.compile(r"(?m)((?:^    # .*\n)*)^    (\w+): .*?(?:  # (.*))?$")


def settings_file() -> str:
    blocks = ("".join(f"{line}\n" for line in lines) for lines in _keys(Settings(), ""))
    return "\n".join([SETTINGS_HEAD, *blocks])


def _keys(section: Section, indent: str) -> Iterator[list[str]]:
    """Yield the lines for each key. Of the keys that a listener inherits, only `listen` shows."""
    source = inspect.getsource(type(section))
    comments = {key: (above, end) for above, key, end in _DEFINITION.findall(source)}
    for key in (field.name for field in fields(section)):
        if key not in comments and key != "listen":
            continue
        value, (above, at_end) = getattr(section, key), comments.get(key, ("", ""))
        if indent and above.count("\n") == 1 and len(above) <= WIDTH - COMMENT_COLUMN + 5:
            # Only the key's type kept this comment from the end of its line.
            sentence = above.strip(" #.\n")
            above, at_end = "", re.sub(r"^[A-Z](?=[a-z ])", lambda c: c[0].lower(), sentence)
        lines = [indent + comment.strip() for comment in above.splitlines()]
        line = f"{indent}{key}:"
        if key in EXAMPLES:
            line = f"# {line} {EXAMPLES[key]}"
        elif not isinstance(value, Section):
            line += f" {_yaml(value)}"
        lines.append(f"{line:{COMMENT_COLUMN}} # {at_end}" if at_end else line)
        if isinstance(value, Section):
            lines += [line for block in _keys(value, "  ") for line in block]
        yield lines


def _yaml(value: object) -> str:
    text = json.dumps(value, default=str)
    return text.strip('"') if re.fullmatch(r'"([a-z].*|.*:\d+)"', text) else text


def commands_page() -> str:
    rows = ["| Command | Does |", "| --- | --- |"]
    guides = {name: page for page, names in GUIDES.items() for name in names}
    for name, (_, summary) in COMMANDS.items():
        command = load_command(name)
        usages = {_usage(name, command): summary}
        if isinstance(command, click.Group):
            actions = command.commands.items()
            usages = {_usage(f"{name} {a}", each): each.help[:-1] for a, each in actions}
        for usage, does in usages.items():
            link = f"[`{usage}`]({guides[name]})" if name in guides else f"`{usage}`"
            rows.append(f"| {link} | {does} |")
    page = (ROOT / "docs" / "commands.md").read_text()
    return re.sub(r"\| Command \|.*\n(\|.*\n)+", lambda _: "\n".join(rows) + "\n", page, count=1)


def _usage(name: str, command: click.Command) -> str:
    _options, *arguments = command.collect_usage_pieces(click.Context(command))
    return " ".join([name, *arguments]).replace("|", r"\|")


GENERATED = {"config/spamd.yaml": settings_file, "docs/commands.md": commands_page}

if __name__ == "__main__":
    for name, generate in GENERATED.items():
        (ROOT / name).write_text(generate())
