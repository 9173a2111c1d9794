"""What the token limit and the expiry of lessons cost in accuracy.

    .venv/bin/python benchmarks/scale_bounds.py CORPUS...

The first half of each corpus is taught, and the second half scored with no further learning.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.metrics import roc_auc_score

from benchmarks.corpus import Corpus, load
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.learning.teacher import open_teacher
from spamd.settings.schema import LearningSettings, Settings
from tests.support.host import Host, changed

TOKEN_SHARES = (2, 4, 10)
FLOORS = (1000, 500, 250)


def errors(settings: Settings, corpus: Corpus) -> str:
    pipeline, labels = Pipeline.open(settings), [mail.is_spam for mail in corpus.second_half]
    found = [pipeline.screen(mail.raw, Envelope()) for mail in corpus.second_half]
    tagged = [screening.site.verdict == "spam" for screening in found]
    pairs = list(zip(labels, tagged, strict=True))
    ranking = 100 * (1 - roc_auc_score(labels, [screening.score.log_odds for screening in found]))
    return (
        f"(1-ROCA)% {ranking:.3f}, "
        f"ham tagged {pairs.count((False, True))} of {labels.count(False)}, "
        f"spam missed {pairs.count((True, False))} of {labels.count(True)}"
    )


def measure(folder: Path, corpus: Corpus) -> None:
    with Host(folder) as host:
        spam = [mail.raw for mail in corpus.first_half if mail.is_spam]
        ham = [mail.raw for mail in corpus.first_half if not mail.is_spam]
        host.learn(spam, ham)
        host.age_lessons(days=10_000)
        status = host.teacher.status()
    print(f"\n{corpus.name}: {status.spam:,} spam, {status.ham:,} ham, {status.tokens:,} tokens")
    print(f"  {'no bounds':28}{errors(host.settings, corpus)}")
    for share in TOKEN_SHARES:
        settings = changed(host.settings, "learning", token_limit=status.tokens // share)
        with open_teacher(settings) as teacher:
            teacher.update_model()
        print(f"  {f'1/{share} of the tokens':28}{errors(settings, corpus)}")
    for floor in FLOORS:
        with Host(folder, learning=LearningSettings(keep_at_least=floor)) as host:
            host.retrain()
        print(f"  {f'newest {floor:,} of each label':28}{errors(host.settings, corpus)}")


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", type=Path)
    for corpus in map(load, parser.parse_args().corpora):
        with TemporaryDirectory() as folder:
            measure(Path(folder), corpus)


if __name__ == "__main__":
    main()
