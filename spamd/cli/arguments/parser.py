"""The whole command line, put together from its topics."""

from importlib import import_module

from spamd import __version__
from spamd.cli.arguments.syntax import Commands, Parser

TOPICS = ("filtering", "pipe", "training", "history", "quarantine", "evaluation", "setup")


def build_parser() -> Parser:
    parser = Parser(prog="spamd", description="A Bayesian spam filter for mail servers.")
    parser.add_argument("--config", metavar="FILE", help="settings file (default: $SPAMD_CONFIG)")
    parser.add_argument("--version", action="version", version=f"spamd {__version__}")
    parser.set_defaults(needs_settings=True)
    commands = Commands(parser)
    for topic in TOPICS:
        try:
            import_module(f"spamd.cli.arguments.{topic}").add_commands(commands)
        except ModuleNotFoundError:
            continue
    return parser
