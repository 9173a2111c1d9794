"""Syntax of the command that measures accuracy."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from spamd.cli.arguments.syntax import Commands

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_commands(commands: Commands) -> None:
    evaluate = commands.add("evaluate", "measure accuracy on labelled mail; changes nothing")
    evaluate.add_argument(
        "index",
        metavar="INDEX",
        nargs="?",
        type=_index,
        help="a file with a line of `spam FILE` or `ham FILE` for each message, oldest first",
    )
    for label in ("spam", "ham"):
        evaluate.add_argument(
            f"--{label}",
            metavar="PATH",
            nargs="+",
            action="extend",
            default=[],
            help=f"{label} in folders, Maildirs or mbox files, in place of an index",
        )
    evaluate.add_argument(
        "--feedback",
        choices=("all", "errors", "none"),
        help="which messages are learned once scored (default: all; with --split, none). "
        "errors and none start from the first half, taught in bulk",
    )
    evaluate.add_argument(
        "--split",
        metavar="SHARE",
        type=_share(0.01, 0.99, "80%"),
        help="teach this share of the mail in bulk, like 80%%, and test on the rest",
    )
    evaluate.add_argument(
        "--shuffle", metavar="SEED", type=int, help="take the mail in a random order"
    )
    evaluate.add_argument(
        "--budget",
        metavar="SHARE",
        type=_share(1e-6, 0.05, "0.1%"),
        default="0.3%",
        help="recommend thresholds that lose at most this share of ham (default: %(default)s)",
    )
    evaluate.add_argument(
        "--suspects",
        metavar="N",
        type=int,
        default=10,
        help="list up to N messages whose label looks wrong (default: %(default)s)",
    )
    evaluate.add_argument(
        "--scores", metavar="FILE", type=_new_file, help="write each message's label and score"
    )
    evaluate.add_argument(
        "--plot",
        metavar="FILE",
        type=_plot_file,
        help=f"draw the ROC curve and the scores' distribution ({', '.join(PLOT_SUFFIXES)})",
    )
    evaluate.add_json()


def _share(least: float, most: float, example: str) -> Callable[[str], float]:
    def share(text: str) -> float:
        try:
            value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
            if least <= value <= most:
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(
            f"write a share from {100 * least:g}% to {most:.0%}, like {example}"
        )

    return share


def _index(text: str) -> Path:
    """A corpus folder stands for the index in it."""
    path = Path(text)
    return path / "index" if (path / "index").is_file() else path


def _new_file(text: str) -> Path:
    """Checked now, and not after minutes of work."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise ArgumentTypeError(f"cannot write {text}; name a file in a folder that exists")
    return path


def _plot_file(text: str) -> Path:
    if not text.lower().endswith(PLOT_SUFFIXES):
        raise ArgumentTypeError(f"{text} must end in one of {', '.join(PLOT_SUFFIXES)}")
    return _new_file(text)
