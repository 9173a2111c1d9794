"""The whole command line, put together from its topics."""

from spamd import __version__
from spamd.cli.arguments import evaluation, filtering, history, pipe, quarantine, setup, training
from spamd.cli.arguments.syntax import Commands, Parser


def build_parser() -> Parser:
    parser = Parser(prog="spamd", description="A Bayesian spam filter for mail servers.")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="settings (default: $SPAMD_CONFIG, then /etc/spamd-filter/spamd.yaml)",
    )
    parser.add_argument("--version", action="version", version=f"spamd {__version__}")
    parser.set_defaults(needs_settings=True)
    commands = Commands(parser)
    for topic in (filtering, pipe, training, history, quarantine, evaluation, setup):
        topic.add_commands(commands)
    return parser
