"""One mail host's training, driven inside the test's process for speed."""

from collections import Counter

import msgspec
from sqlalchemy import select, update

from spamd.bayes.model import merge_rows
from spamd.bayes.tokenizer import Tokenizer
from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.learning.lesson import Lesson
from spamd.learning.model import standing_labels
from spamd.learning.teacher import DAY, Teacher
from spamd.mail.extract import unpack
from spamd.settings.schema import DnsSettings, Settings
from spamd.store import counts, ledger, tables
from spamd.store.database import open_database
from spamd.store.ledger import Selection
from spamd.store.state import current_state

SPAM = [sample.spam(n) for n in range(200)]
HAM = [sample.ham(n) for n in range(200)]
NEWSLETTERS = [
    b"From: Garden Centre <news@garden.example.org>\r\nSubject: Bulbs and roses, week %d\r\n"
    b"List-Id: <news.garden.example.org>\r\n\r\n"
    b"Tulip bulbs, climbing roses and peat-free compost have arrived at the nursery.\r\n"
    b"Our pruning workshop meets by the greenhouse. This is issue %d.\r\n" % (n, n)
    for n in range(10)
]


def lessons(spam=(), ham=()):
    return [Lesson.on(raw, True) for raw in spam] + [Lesson.on(raw, False) for raw in ham]


def identity_of(raw):
    return Lesson.on(raw, True).identity


class Host:
    """`learn`, `forget` and `undo` do what the commands do."""

    def __init__(self, folder, database_url=None, **sections):
        sections.setdefault("dns", DnsSettings(servers=()))  # no test may ask the system's resolver
        self.settings = Settings(state_dir=folder, database=database_url, **sections)
        self.database = open_database(self.settings, create=True)
        self.teacher = Teacher(self.settings, self.database)
        self.console = Teacher(self.settings, self.database, background=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.close()

    def append(self, spam=(), ham=(), user=None, teacher="postmaster"):
        """Only the ledger's part of learning."""
        return self.console.teach(lessons(spam, ham), teacher=teacher, user=user)

    def learn(self, spam=(), ham=(), user=None, teacher="postmaster"):
        return self.teacher.teach(lessons(spam, ham), teacher=teacher, user=user)

    def train(self, lessons=60):
        self.learn(SPAM[:lessons], HAM[:lessons])
        return self

    def forget(self, *messages, user=None):
        return self.teacher.forget(map(identity_of, messages), user=user)

    def undo(self, **selection):
        return self.teacher.undo(Selection(**selection)).lessons

    def retrain(self):
        return self.teacher.retrain()

    def age_lessons(self, days):
        taught_at = tables.batches.c.taught_at
        with self.database.writing() as connection:
            connection.execute(update(tables.batches).values(taught_at=taught_at - days * DAY))

    @property
    def state(self):
        return current_state(self.database)

    def totals(self, user=None):
        return self.teacher.status(user)[:2]

    def decision(self, raw, user=None):
        envelope = Envelope(recipients=[user] if user else [])
        return Pipeline.open(self.settings).screen(raw, envelope).decisions[0]

    def probabilities(self, user=None):
        """Of messages that no test teaches, and of some that many do."""
        probes = [*SPAM[-3:], *HAM[-3:], SPAM[0], HAM[0], NEWSLETTERS[0], NEWSLETTERS[-1]]
        return [self.decision(raw, user).probability for raw in probes]

    def labels(self):
        with self.database.reading() as connection:
            standing = standing_labels(ledger.selected(connection), self.teacher.names)
        return {
            user: {identity: lesson.is_spam for identity, lesson in theirs.items()}
            for user, theirs in standing.items()
        }

    def rows(self):
        base = counts.base_rows(self.database)
        with self.database.reading() as connection:
            return merge_rows(base, counts.recent_rows(connection, 0))

    def assert_counts_match_ledger(self):
        """Count again from the stored extracts, without the scorer's code."""
        labels, tokenizer = self.labels(), Tokenizer(self.settings.scorer)
        with self.database.reading() as connection:
            counted = counts.all_counted(connection)
            extracts = dict(connection.execute(select(tables.messages)).all())
        standing = {lesson for scope in labels.values() for lesson in scope.items()}
        assert labels[ledger.SITE].items() <= counted.items() <= standing
        assert extracts.keys() == {identity for identity, _ in standing}

        recount = {True: Counter(), False: Counter()}
        for identity, is_spam in counted.items():
            recount[is_spam].update(tokenizer.tokenize(unpack(extracts[identity])).ids.tolist())
        rows = self.rows()
        for is_spam, column in ((True, "spam"), (False, "ham")):
            assert +Counter(dict(rows[["id", column]].tolist())) == recount[is_spam]
        spam = sum(counted.values())
        assert self.totals() == (spam, len(counted) - spam)
        assert self.teacher.status().tokens == len(rows)


def changed(settings, section, **keys):
    replace = msgspec.structs.replace
    return replace(settings, **{section: replace(getattr(settings, section), **keys)})
