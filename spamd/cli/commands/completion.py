"""`spamd completion`: print a shell's completion script, for the name that spamd was run by."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import shtab

from spamd.cli.arguments.parser import build_parser

_PATH_METAVARS = ("PATH", "FILE", "INDEX")


def run(arguments: Namespace, _: None) -> None:
    parser = build_parser()
    parser.prog = Path(sys.argv[0]).name
    _complete_paths(parser)
    print(shtab.complete(parser, arguments.shell))


def _complete_paths(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if action.metavar in _PATH_METAVARS:
            vars(action)["complete"] = shtab.FILE
        elif isinstance(action.choices, dict):
            for command in action.choices.values():
                _complete_paths(command)
