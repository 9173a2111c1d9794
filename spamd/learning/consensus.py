"""Check how each user has filed their mail against how the others have.

A folder that the rest of the site contradicts is mislabelled, and teaches nothing. Nor does a
stranger's message that looks like spam and was merely opened. Where users disagree on a sender,
that is a matter of taste, and the minority's lessons stay their own.
"""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from spamd.bayes.model import Model
from spamd.bayes.scoring import score
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import Example, TokenSpool, rebuild
from spamd.mail.extract import unpack
from spamd.mailboxes.survey import Tally, digest
from spamd.settings.schema import ScorerSettings

OUTNUMBER = 3  # so many users must junk a sender for each who keeps it, before the site does
USERS_REMEMBERED = 12  # of those who junk a sender, and of those who keep it
SENDERS_REMEMBERED = 50_000

FOLDS = 3
# The probabilities beyond which a label counts as contradicted. Junk is where the spam that fools
# filters ends up, so it gets more benefit of the doubt.
SURELY_SPAM, SURELY_HAM = 0.9, 0.01
CONTRADICTED_SHARE, CONTRADICTED_AT_LEAST = 0.4, 5  # of the messages of a mislabelled folder
JUDGED_PER_FOLDER = 40
STRANGER = 2  # the most kept messages that a stranger has sent
FIT_TO_JUDGE, ENOUGH_TO_JUDGE = 15, 1_000  # messages of each label


class Filed(NamedTuple):
    """A message, and where a user keeps it."""

    tally: Tally
    is_spam: bool
    identity: bytes
    former: bytes | None  # as in a Lesson
    sender: int  # a hash of the address in From, or without one, of the identity
    extract: bytes  # packed
    is_merely_opened: bool  # it lies where it was delivered, neither answered nor starred

    @property
    def user(self) -> str:
        return self.tally.folder.user


class Habits(Struct):
    """Who junks and who keeps each sender's mail, as hashes, with the latest senders last."""

    junkers: dict[int, set[int]] = {}
    keepers: dict[int, set[int]] = {}

    def note(self, messages: Iterable[Filed]) -> None:
        for message in messages:
            senders = self.junkers if message.is_spam else self.keepers
            users = senders[message.sender] = senders.pop(message.sender, set())
            if len(users) < USERS_REMEMBERED:
                users.add(digest(message.user))
        for senders in (self.junkers, self.keepers):
            for oldest in list(senders)[:-SENDERS_REMEMBERED]:
                del senders[oldest]

    def is_personal(self, message: Filed) -> bool:
        """Tell whether too many other users treat this sender the other way."""
        junkers = self.junkers.get(message.sender, set())
        keepers = self.keepers.get(message.sender, set())
        if message.is_spam:
            return len(junkers) < OUTNUMBER * len(keepers - junkers)
        return len(keepers) < len(junkers - keepers)


class _Case(NamedTuple):
    """A folder's mail of one label. An mbox from Google Takeout has both."""

    tally: Tally
    is_spam: bool
    examples: list[Example]
    exhibits: list[Example]  # those of them that it is judged by


class Doubts(NamedTuple):
    folders: set[Tally]
    messages: set[bytes]  # spam that a user opened and left in the inbox


def cross_check(
    messages: Sequence[Filed],
    habits: Habits,
    settings: ScorerSettings,
    live: Model | None,
    mislabelled: Collection[Tally],
) -> Doubts:
    """Find the folders and messages that a filter which knows only the other folders contradicts.

    If `messages` are too few to make such a filter, the `live` one judges the kept mail. It cannot
    judge Junk, which is where users put its mistakes, unless an earlier check found that folder
    `mislabelled`. Such a folder stays in doubt until a filter can clear it.
    """
    tokenizer = Tokenizer(settings)

    def judge_from(others: Sequence[_Case]) -> Model | None:
        spam, ham = (_in_turns(others, is_spam) for is_spam in (True, False))
        is_fit = min(len(spam), len(ham)) >= FIT_TO_JUDGE
        return rebuild(spam + ham, tokenizer.fingerprint) if is_fit else None

    def is_contradicted(case: _Case, judge: Model) -> bool:
        chances = [
            score(judge, example.tokens(), settings).probability for example in case.exhibits
        ]
        against = sum(p < SURELY_HAM if case.is_spam else p > SURELY_SPAM for p in chances)
        return against >= CONTRADICTED_AT_LEAST and against > CONTRADICTED_SHARE * len(chances)

    def looks_like_spam(message: Filed, judge: Model) -> bool:
        return (
            score(judge, tokenizer.tokenize(unpack(message.extract)), settings).probability
            > SURELY_SPAM
        )

    unproven, left_behind = _from_strangers(messages, habits), set[bytes]()
    with TokenSpool(Path(tempfile.gettempdir())) as spool:
        cases, suspects, tried = list(_cases(messages, tokenizer, spool)), [], set()
        for fold in range(FOLDS):
            others = [case for number, case in enumerate(cases) if number % FOLDS != fold]
            fresh = judge_from(others)
            for case in cases[fold::FOLDS]:
                is_retried = case.tally in mislabelled
                if not (judge := fresh or (live if is_retried or not case.is_spam else None)):
                    continue
                if _is_on_trial(case, is_retried):
                    tried.add(case.tally)
                    if is_contradicted(case, judge):
                        suspects.append(case)
                for message in () if case.is_spam else unproven.get(case.tally, ()):
                    if looks_like_spam(message, judge):
                        left_behind.add(message.identity)
        # A mislabelled folder may have turned a judge against an honest one.
        doubted = {case.tally for case in suspects}
        if suspects and (judge := judge_from([c for c in cases if c.tally not in doubted])):
            suspects = [case for case in suspects if is_contradicted(case, judge)]
    untried = {each for each in mislabelled if each.new >= CONTRADICTED_AT_LEAST} - tried
    return Doubts({case.tally for case in suspects} | untried, left_behind)


def _from_strangers(messages: Sequence[Filed], habits: Habits) -> dict[Tally, list[Filed]]:
    """Return, by folder, the kept mail for which nothing speaks but that it was opened."""
    kept = Counter(message.sender for message in messages if not message.is_spam)
    folders: dict[Tally, list[Filed]] = {}
    for message in messages:
        is_stranger = kept[message.sender] <= STRANGER and message.sender not in habits.keepers
        if message.is_merely_opened and is_stranger:
            folders.setdefault(message.tally, []).append(message)
    return folders


def _cases(messages: Sequence[Filed], tokenizer: Tokenizer, spool: TokenSpool) -> Iterator[_Case]:
    """Yield the folders of ham and then those of spam, each with some of its messages."""
    kept = {message.sender for message in messages if not message.is_spam}
    for is_spam in (False, True):
        folders: dict[Tally, dict[bytes, Filed]] = {}
        for message in messages:
            if message.is_spam == is_spam:
                folders.setdefault(message.tally, {})[message.identity] = message
        most = max(JUDGED_PER_FOLDER, ENOUGH_TO_JUDGE // max(len(folders), 1))
        for tally, distinct in folders.items():
            examples, exhibits = [], dict[object, Example]()
            for identity in sorted(distinct)[:most]:
                sender, extract = distinct[identity].sender, unpack(distinct[identity].extract)
                examples.append(Example(identity, is_spam, spool.keep(tokenizer.tokenize(extract))))
                # Ten issues of a newsletter that others keep are one dislike, not ten mistakes.
                exhibits[sender if is_spam and sender in kept else identity] = examples[-1]
            yield _Case(tally, is_spam, examples, list(exhibits.values())[:JUDGED_PER_FOLDER])


def _is_on_trial(case: _Case, is_retried: bool) -> bool:
    """A folder that passed before is not tried again for a few new messages."""
    is_mostly_new = case.tally.new > CONTRADICTED_SHARE * len(case.tally.marks)
    return (is_retried or is_mostly_new) and len(case.exhibits) >= CONTRADICTED_AT_LEAST


def _in_turns(cases: Sequence[_Case], is_spam: bool) -> list[Example]:
    """Take one message from each folder in turn, so that no large folder has the last word."""
    rounds = zip_longest(*(case.examples for case in cases if case.is_spam == is_spam))
    distinct = {example.identity: example for some in rounds for example in some if example}
    return list(islice(distinct.values(), ENOUGH_TO_JUDGE))
