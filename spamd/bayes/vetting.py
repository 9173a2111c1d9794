"""Let users' lessons improve the site's model, without letting one user move it far.

Junking good mail is the worse mistake, so the two labels are not treated alike. A user's ham counts
by default, above all when the model called it spam. A user's spam may be mere taste, and counts
only once something bears it out: the model, another user or a trap. Either way, the user's own
layer holds every lesson.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import accumulate, chain
from statistics import median_low
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spamd.bayes.model import Model
from spamd.bayes.scoring import adaptive_score
from spamd.bayes.tokens import HASH_BITS, Kind, Tokens, kind_edges
from spamd.bayes.training import Example, rebuild

SURE = 2.2  # log odds; a probability of 0.9
CERTAIN = 6.9  # 0.999, which good mail seldom gets
FIT_TO_JUDGE = 50  # lessons of each label
CHORUS = 3  # so many users who agree overrule a model that is sure
# So many rescues count on one user's word, and each one more takes one away. A small model can
# bear fewer: one for every few of its spam.
MOST_RESCUES, SPAM_FOR_A_RESCUE = 20, 5
FLOOD = 1 / 3  # of a user's many lessons with one label, the share that the model may contradict
SHARE, SMALLEST_SHARE = 0.1, 20  # of the site's lessons with a label, what one user may add

# Two texts are alike if they have the same few pairs of words at one of several places in the
# order of their hashes. That holds for 9 in 10 that share 80% of their pairs, and 1 in 100,000
# that share a tenth.
_PLACES = (np.arange(8, dtype=np.uint64) + 8 * Kind.PAIR) << (HASH_BITS - 3)
_PAIRS_COMPARED = 6

_TRAPS = ""  # all trap addresses speak as one user

Lessons = Mapping[str, Sequence[Example]]


class LeftOut(StrEnum):
    """Why a lesson is not in the site's model, in words that follow "because"."""

    OVERRULED = "a person gave the message the other label"
    DISPUTED = "another user gave the message the other label"
    TASTE = "nothing else says that it is spam"
    WANTED = "its sender's mail was also taught as ham"
    FLOOD = "its user contradicts the model too often"
    SHARE = "its user has had their share of the model"


class Vetted(NamedTuple):
    model: Model
    counted: dict[bytes, bool]  # the label of each message in it
    left_out: dict[tuple[str, bytes], LeftOut]  # by user and message


class _Claim(NamedTuple):
    """A user's lesson, with all that vetting needs of its tokens."""

    user: str
    example: Example
    sender: int
    marks: list[object]  # mail that is alike shares one of these
    log_odds: float | None  # from a model that the user had no part in, if there is one

    @property
    def is_rescue(self) -> bool:
        return not self.example.is_spam and (self.log_odds or 0) > 0


_Findings = Iterator[tuple[_Claim, LeftOut | None]]


def rebuild_with_users(
    site: Sequence[Example], users: Lessons, fingerprint: str, traps: Collection[str] = ()
) -> Vetted:
    """Build the site's model from its own lessons, and those of `users` that pass."""
    counted = {example.identity: example for example in site}
    votes = {example[:2] for example in chain(*users.values())}
    reasons: dict[tuple[str, bytes], LeftOut] = {}
    undecided = defaultdict(list)
    for user, lessons in users.items():
        for lesson in lessons:
            if lesson.identity in counted:
                reasons[user, lesson.identity] = LeftOut.OVERRULED
            elif (lesson.identity, not lesson.is_spam) in votes:
                reasons[user, lesson.identity] = LeftOut.DISPUTED
            else:
                undecided[_TRAPS if user in traps else user].append(lesson)

    passed = []
    for claim, reason in _vet(site, undecided, fingerprint):
        if reason:
            reasons[claim.user, claim.example.identity] = reason
        else:
            passed.append(claim)
    counted |= {claim.example.identity: claim.example for claim in passed}

    labels = {identity: example.is_spam for identity, example in counted.items()}
    left_out = {
        (user, identity): reasons.get((user, identity)) or reasons[_TRAPS, identity]
        for user, lessons in users.items()
        for identity, is_spam, _ in lessons
        if labels.get(identity) != is_spam
    }
    # A site with too few lessons of its own has only its users' to hold out.
    reported = {claim.example.identity: claim for claim in passed} if _is_fit(site) else {}
    rescued = {identity for identity, claim in reported.items() if claim.is_rescue}
    model = rebuild(list(counted.values()), fingerprint, reported, rescued)
    if not _is_fit(site):
        missed = {identity for (_, identity), why in left_out.items() if why is LeftOut.TASTE}
        model = _owning_up(model, len(missed))
    return Vetted(model, labels, left_out)


def _owning_up(model: Model, missed: int) -> Model:
    """Add missed spam to the estimate, which has seen only the spam that passed vetting."""
    summary = model.summary
    if not (estimate := summary.estimate):
        return model
    spam = round(estimate.spam * (1 + missed / summary.spam))
    return Model(replace(summary, estimate=replace(estimate, spam=spam)), model.base)


def _vet(site: Sequence[Example], users: Lessons, fingerprint: str) -> _Findings:
    """Yield each of the users' lessons, with the reason if it is left out."""
    if not users:
        return
    groups = defaultdict(list)
    for claim in _claims(site, users, fingerprint):
        groups[claim.user, claim.example.is_spam].append(claim)
    site_spam = sum(example.is_spam for example in site)
    rescues = min(max(site_spam, FIT_TO_JUDGE) // SPAM_FOR_A_RESCUE, MOST_RESCUES)
    for key in [key for key, claims in groups.items() if _is_flood(claims, 2 * rescues)]:
        yield from ((claim, LeftOut.FLOOD) for claim in groups.pop(key))

    witnesses, is_fit = _Witnesses(site, chain(*groups.values())), _is_fit(site)
    for (user, is_spam), claims in groups.items():
        claims.sort(key=lambda claim: claim.example.identity)
        room = max(SMALLEST_SHARE, int(SHARE * (site_spam if is_spam else len(site) - site_spam)))
        if not is_fit and user != _TRAPS:  # such a site lives on its users' lessons
            room = len(claims)
        vetted = _vet_spam(claims, witnesses) if is_spam else _vet_ham(claims, witnesses, rescues)
        for claim, reason in vetted:
            room -= reason is None
            yield claim, reason or (LeftOut.SHARE if room < 0 else None)


def _claims(site: Sequence[Example], users: Lessons, fingerprint: str) -> Iterator[_Claim]:
    """Have the site's lessons judge the users', or if too few, half the users judge the others."""
    benches = [(list(users), site)]
    if not _is_fit(site):
        ranked = sorted(users, key=lambda user: (len(users[user]), user))
        halves = ranked[::2], ranked[1::2]
        benches = [
            (judged, [*site, *_distinct(users[user] for user in others if user != _TRAPS)])
            for judged, others in (halves, halves[::-1])
        ]
    for judged, knowledge in benches:
        judge = rebuild(knowledge, fingerprint) if judged and _is_fit(knowledge) else None
        for user in judged:
            for example in users[user]:
                tokens = example.tokens()
                log_odds = adaptive_score(judge, tokens).log_odds if judge else None
                yield _Claim(user, example, tokens.sender, _marks(example, tokens), log_odds)


class _Witnesses:
    """Who else has given mail like a lesson's the same label."""

    def __init__(self, site: Sequence[Example], claims: Iterable[_Claim]) -> None:
        self._wanted = {example.tokens().sender for example in site if not example.is_spam}
        self._users: dict[bool, dict[object, tuple[str, ...]]] = {True: {}, False: {}}
        for claim in claims:
            if not claim.example.is_spam:
                self._wanted.add(claim.sender)
            by_mark, user = self._users[claim.example.is_spam], (claim.user,)
            for mark in claim.marks:
                if claim.user not in (users := by_mark.get(mark, ())):
                    by_mark[mark] = (users + user)[:CHORUS]

    def is_wanted(self, claim: _Claim) -> bool:
        return bool(claim.sender) and claim.sender in self._wanted

    def count(self, claim: _Claim, marks: Iterable[object]) -> int:
        """Count the users, with the claim's own, who agree on mail with one of these marks."""
        by_mark = self._users[claim.example.is_spam]
        return len({claim.user}.union(*(by_mark[mark] for mark in marks)))


def _vet_ham(claims: list[_Claim], witnesses: _Witnesses, rescues: int) -> _Findings:
    """Pass all ham but the least likely of very many rescues. Those that matter most come first."""
    alone = [c for c in claims if c.is_rescue and witnesses.count(c, c.marks) == 1]
    alone.sort(key=lambda claim: claim.log_odds or 0)
    spent = list(accumulate(_cost(claim.log_odds or 0) for claim in alone))
    allowed = bisect(spent, 2 * rescues - max(spent, default=0))
    doubted = {claim.example.identity for claim in alone[allowed:]}
    for claim in sorted(claims, key=lambda claim: -(claim.log_odds or 0)):
        yield claim, LeftOut.FLOOD if claim.example.identity in doubted else None


def _cost(log_odds: float) -> float:
    """How much of a user's allowance a rescue takes: the surer the model was, the more."""
    return 2 if log_odds > CERTAIN else 1 if log_odds > SURE else 0.5


def _vet_spam(claims: list[_Claim], witnesses: _Witnesses) -> _Findings:
    """Pass the spam that something besides its user bears out."""
    # The odd issue of a newsletter that the model tags must not bring in the rest by degrees.
    by_sender = defaultdict(list)
    for claim in claims:
        by_sender[claim.sender or claim.example.identity].append(claim.log_odds or 0)
    usual = {sender: median_low(log_odds) for sender, log_odds in by_sender.items()}
    for claim in claims:
        if witnesses.count(claim, [claim.example.identity]) >= CHORUS:
            yield claim, None
        elif witnesses.is_wanted(claim):
            yield claim, LeftOut.WANTED
        elif claim.log_odds is None:
            yield claim, None
        else:
            log_odds = min(claim.log_odds, usual[claim.sender or claim.example.identity])
            needed = 1 if log_odds > SURE else CHORUS if log_odds < -SURE else 2
            # No person chose a trap's mail, so there is no taste in it.
            found = witnesses.count(claim, claim.marks) + (claim.user == _TRAPS)
            yield claim, None if found >= needed else LeftOut.TASTE


def _is_flood(claims: Sequence[_Claim], many: int) -> bool:
    # Honest users report spam that the model took for ham, but seldom with such certainty.
    odds = [claim.log_odds or 0 for claim in claims]
    contradicted = sum(o < -SURE if claims[0].example.is_spam else o > 0 for o in odds)
    return contradicted >= many and contradicted > FLOOD * len(claims)


def _marks(example: Example, tokens: Tokens) -> list[object]:
    end = kind_edges(tokens.ids)[Kind.PAIR + 1]
    starts = [start for start in tokens.ids.searchsorted(_PLACES) if start + _PAIRS_COMPARED <= end]
    texts = {hash(tuple(tokens.ids[start:][:_PAIRS_COMPARED].tolist())) for start in starts}
    return [example.identity, *filter(None, [tokens.sender]), *texts]


def _is_fit(lessons: Sequence[Example]) -> bool:
    spam = sum(example.is_spam for example in lessons)
    return min(spam, len(lessons) - spam) >= FIT_TO_JUDGE


def _distinct(groups: Iterable[Sequence[Example]]) -> list[Example]:
    return list({example.identity: example for example in chain(*groups)}.values())
