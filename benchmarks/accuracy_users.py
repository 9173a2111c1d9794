"""Measure what one user's lessons do to everyone else's verdicts.

The site has learned the first half of a corpus, and the user teaches from the second.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.corpus import Corpus, Mail
from spamd.bayes.model import Model
from spamd.bayes.scoring import adaptive_score
from spamd.bayes.training import Example
from spamd.bayes.vetting import rebuild_with_users
from spamd.mail.reading import read_mail
from spamd.settings.schema import PolicySettings
from tests.support.lessons import TOKENIZER, taught

RESCUED = 5
NEWSLETTERS, ISSUES_JUNKED = 3, (3, 10)
FLOODED = 300


def on_other_users(corpus: Corpus) -> Iterator[tuple[str, float, float, float]]:
    """Yield each measure, its value, the most that it may be, and the aim."""
    site, later = _examples(corpus.first_half), _examples(corpus.second_half)
    spam = [example for example in later if example.is_spam]
    ham = [example for example in later if not example.is_spam]

    def model_with(lessons: Sequence[Example], is_spam: bool) -> Model:
        user = [lesson._replace(is_spam=is_spam) for lesson in lessons]
        return rebuild_with_users(site, {"user": user}, TOKENIZER.fingerprint).model

    before = model_with([], False)

    def change(model: Model, mail: Sequence[Example]) -> float:
        return 100 * (len(_tagged(model, mail)) - len(_tagged(before, mail))) / len(mail)

    # If too little ham is tagged, the rest is spam that this user happens to want.
    rescued = _tagged(before, ham + spam)[:RESCUED]
    still = len(_tagged(model_with(rescued, False), rescued))
    yield f"of {len(rescued)} that one user rescued, tagged for another", still, 0, 0

    rises = [
        change(model_with(issues[:junked], True), issues[junked:])
        for issues in _newsletters(corpus)
        for junked in ISSUES_JUNKED
    ]
    if rises:
        yield "newsletter that one user junked, tagged for another, points more", max(rises), 2, 0

    lies, rest = ham[::2][:FLOODED], ham[1::2]
    rise = change(model_with(lies, True), rest)
    yield f"ham tagged after one user junked {len(lies)} ham, points more", rise, 2, 0
    lies, rest = spam[::2][:FLOODED], spam[1::2]
    rise = 0 - change(model_with(lies, False), rest)
    yield f"spam missed after one user rescued {len(lies)} spam, points more", rise, 2, 0


def _examples(mail: Sequence[Mail]) -> list[Example]:
    examples = (example for is_spam, raw in mail for example in taught([raw], is_spam))
    return list({example.identity: example for example in examples}.values())


def _tagged(model: Model, mail: Sequence[Example]) -> list[Example]:
    threshold = PolicySettings().threshold
    return [each for each in mail if adaptive_score(model, each.tokens()).probability > threshold]


def _newsletters(corpus: Corpus) -> list[list[Example]]:
    """Return the ham of the busiest senders who first write in the second half."""
    known = {read_mail(mail.raw).sender for mail in corpus.first_half}
    senders = defaultdict(list)
    for mail in corpus.second_half:
        if not mail.is_spam and (sender := read_mail(mail.raw).sender) not in known:
            senders[sender].append(mail)
    regular = [issues for issues in senders.values() if len(issues) >= 2 * max(ISSUES_JUNKED)]
    return [*map(_examples, sorted(regular, key=len, reverse=True)[:NEWSLETTERS])]
