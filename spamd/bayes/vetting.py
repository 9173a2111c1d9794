"""Let users' lessons improve the site's model, without letting one user move it far.

A lesson is admitted unless a model that its user had no part in is sure of the opposite. A user
who often contradicts such a model has different tastes, or bad intent, and is left out altogether.
Either way, the user's own layer still holds every lesson.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from spamd.bayes.model import Model
from spamd.bayes.scoring import adaptive_score
from spamd.bayes.training import Example, rebuild

SURE = 2.0  # log odds against a lesson, from which it counts as contradicted
TOLERATED = 1 / 3  # the share of a user's lessons that may be contradicted
FIT_TO_JUDGE = 50  # lessons of each label
CHORUS = 3  # so many users who agree on one message overrule any model

Lessons = Mapping[str, Sequence[Example]]


def rebuild_with_users(
    site: Sequence[Example], users: Lessons, fingerprint: str
) -> tuple[Model, list[Example]]:
    """The site's model, and the examples that it counts: each message at most once."""
    examples = [*site, *_admitted(site, users, fingerprint)]
    return rebuild(examples, fingerprint), examples


def _admitted(site: Sequence[Example], users: Lessons, fingerprint: str) -> list[Example]:
    votes = Counter(example[:2] for example in chain(*users.values()))
    # The postmaster's label stands, and users who disagree on a message cancel out.
    settled = {example.identity for example in site}
    settled.update(identity for identity, is_spam in votes if (identity, not is_spam) in votes)

    plausible = _judged(users, site, fingerprint)
    ranked = sorted(plausible, key=lambda user: (len(plausible[user]), user))
    left, right = ({user: plausible[user] for user in ranked[half::2]} for half in (0, 1))
    if left and right:
        plausible = {
            **_judged(left, [*site, *_distinct(right, settled)], fingerprint),
            **_judged(right, [*site, *_distinct(left, settled)], fingerprint),
        }
    chorus = [example for example in chain(*users.values()) if votes[example[:2]] >= CHORUS]
    return _distinct({"": [*chain(*plausible.values()), *chorus]}, settled)


def _judged(users: Lessons, knowledge: Sequence[Example], fingerprint: str) -> Lessons:
    """The lessons that a model of `knowledge` lets pass; users left with none are dropped."""
    spam = sum(example.is_spam for example in knowledge)
    if not users or min(spam, len(knowledge) - spam) < FIT_TO_JUDGE:
        return users
    judge = rebuild(knowledge, fingerprint)
    passed = {}
    for user, lessons in users.items():
        kept = [lesson for lesson in lessons if not _contradicts(judge, lesson)]
        if kept and len(lessons) - len(kept) <= TOLERATED * len(lessons):
            passed[user] = kept
    return passed


def _contradicts(judge: Model, lesson: Example) -> bool:
    log_odds = adaptive_score(judge, lesson.tokens()).log_odds
    return log_odds < -SURE if lesson.is_spam else log_odds > SURE


def _distinct(users: Lessons, settled: set[bytes]) -> list[Example]:
    lessons = chain.from_iterable(users[user] for user in sorted(users))
    return list({e.identity: e for e in lessons if e.identity not in settled}.values())
