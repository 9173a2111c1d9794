"""Measure spamd's accuracy beside other filters, and print the tables of docs/accuracy.md.

    .venv/bin/python benchmarks/accuracy.py CORPUS... [--docs docs]

A corpus is a folder with an `index`, as `spamd evaluate` reads it. One without spam serves only
as unfamiliar ham. Peers that are not installed are left out. The project's targets come last, and
the exit code is 1 if one was missed.
"""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.accuracy_runs import US, Runs, has_opinion
from benchmarks.accuracy_tables import TABLES, Rows
from benchmarks.accuracy_targets import MISSED, targets
from benchmarks.corpus import load
from benchmarks.everyday import everyday
from benchmarks.peers import PEERS
from spamd.errors import SpamdError
from spamd.evaluation import plots

PEER_COLOURS = ("#0072b2", "#009e73", "#e69f00", "#cc79a7")
ALL_TABLES = TABLES | {"targets": targets}


def main() -> int:
    arguments = _parse()
    peers = [peer for peer in PEERS if peer.name.lower() in arguments.peers and peer.version()]
    loaded = [load(folder) for folder in arguments.corpora]
    # Enron-Spam has no header, and no case: nothing like mail that arrives.
    foreign = [everyday(), *(corpus for corpus in loaded if not corpus.name.startswith("enron"))]
    corpora = [
        Runs(corpus, peers, arguments.cache, foreign)
        for corpus in loaded
        if any(is_spam for is_spam, _ in corpus.mail)
    ]
    print("Peers:", ", ".join(f"{peer.name} {peer.version()}" for peer in peers) or "none")
    tables = {}
    for name in arguments.tables:
        tables[name] = _markdown(ALL_TABLES[name](corpora))
        print(f"\n## {name}\n\n{tables[name]}", end="", flush=True)
    if arguments.docs:
        _fill_in(arguments.docs / "accuracy.md", tables)
        _draw(corpora, arguments.docs / "images")
    return int(any(MISSED in table for table in tables.values()))


def _parse() -> Namespace:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    names = [peer.name.lower() for peer in PEERS]
    cache = Path.home() / ".cache" / "spamd-benchmarks"
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", type=Path)
    parser.add_argument("--tables", nargs="+", choices=ALL_TABLES, default=list(ALL_TABLES))
    parser.add_argument("--peers", nargs="*", choices=names, default=names)
    parser.add_argument("--cache", type=Path, default=cache, help="keeps the peers' scores")
    parser.add_argument("--docs", type=Path, help="renew the tables and the plot in this folder")
    return parser.parse_args()


def _markdown(table: Rows) -> str:
    heading, *rows = table
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def _fill_in(page: Path, tables: dict[str, str]) -> None:
    """A table stands below a comment that names it."""
    text = page.read_text()
    for name, table in tables.items():
        text = re.sub(rf"(<!-- table: {name} -->\n\n)(\|.*\n)*", rf"\g<1>{table}", text)
    page.write_text(text)


def _draw(corpora: Sequence[Runs], folder: Path) -> None:
    curves = Figure(figsize=(3.6 * len(corpora), 4), dpi=100, layout="constrained")
    for place, runs in enumerate(corpora, start=1):
        peers = dict(runs.replays("all"))
        ours = peers.pop(US)
        axes = curves.add_subplot(1, len(corpora), place)
        plots.lay_out_roc(axes, runs.name)
        plots.draw_roc(axes, ours, label=US, color=plots.INK, linewidth=2.4, zorder=3)
        for (name, outcomes), colour in zip(peers.items(), PEER_COLOURS, strict=False):
            if has_opinion(outcomes):
                plots.draw_roc(axes, outcomes, label=name, color=colour, linewidth=1.3)
    curves.legend(handles=axes.get_lines(), loc="outside lower center", ncols=5, frameon=False)
    folder.mkdir(exist_ok=True)
    curves.savefig(folder / "accuracy-roc.png")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SpamdError as error:
        sys.exit(str(error))
