"""Building blocks for the syntax of commands."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

from spamd.text import printable

USAGE_ERROR = 2


class Parser(ArgumentParser):
    """A command that sets the default `failure_code` ends with it on any failure, misuse too."""

    def parse_command(self, words: Sequence[str]) -> Namespace:
        arguments, unknown = self.parse_known_args(words)
        if unknown:
            arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
        return arguments

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {printable(message)}; see `{self.prog} --help`", file=sys.stderr)
        sys.exit(self.get_default("failure_code") or USAGE_ERROR)

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON object a line")

    def add_user(self, meaning: str) -> None:
        self.add_argument("--user", metavar="ADDRESS", help=meaning)


class Commands:
    """The commands of `spamd`, or the subcommands of one of them."""

    def __init__(self, parent: Parser) -> None:
        self._parsers = parent.add_subparsers(metavar="COMMAND", required=True)

    def __contains__(self, name: str) -> bool:
        return name in self._parsers.choices

    def add(self, name: str, summary: str, *, run: str | None = None) -> Parser:
        """`run` is `MODULE` or `MODULE:FUNCTION` under `cli/commands`; by default, the name."""
        parser = self._parsers.add_parser(name, help=summary, description=summary)
        parser.add_argument("--config", metavar="FILE", default=SUPPRESS, help=SUPPRESS)
        parser.set_defaults(run=run or name, parser=parser, failure_code=None)
        return parser
