"""The whole command line, put together from its topics."""

from collections.abc import Sequence
from importlib import import_module

from spamd import __version__
from spamd.cli.arguments.syntax import Commands, Parser

TOPICS = ("filtering", "pipe", "training", "history", "quarantine", "evaluation", "setup")


def build_parser(words: Sequence[str] = ()) -> Parser:
    """Stops at the topic of the command that `words` name, since some run for every message."""
    parser = Parser(prog="spamd", description="A Bayesian spam filter for mail servers.")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="settings (default: $SPAMD_CONFIG, then /etc/spamd-filter/spamd.yaml)",
    )
    parser.add_argument("--version", action="version", version=f"spamd {__version__}")
    parser.set_defaults(needs_settings=True)
    commands = Commands(parser)
    named = words[2:3] if "--config" in words[:1] else words[:1]
    for topic in TOPICS:
        import_module(f"spamd.cli.arguments.{topic}").add_commands(commands)
        if named and named[0] in commands:
            break
    return parser
