"""Save a small filled database of today's format, for every later version to open.

Run this once after adding a migration, and never again for that format:

    .venv/bin/python -m tests.store.make_format
"""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from spamd.filtering.decision import Action
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.history.archivist import Archivist
from spamd.history.recorder import Recorder
from spamd.learning.backup import back_up
from spamd.learning.sender_lists import SenderLists
from spamd.store.database import revisions
from tests.support.host import HAM, NEWSLETTERS, SPAM, Host

FORMATS = Path(__file__).with_name("formats")


def teach(host):
    host.learn(SPAM[:3], HAM[:3])
    host.learn(spam=NEWSLETTERS[:2], user="sales@example.com", teacher="dovecot")
    host.append(spam=[HAM[0]], teacher="mistake")  # counted since the rebuild


def filter_one_message(settings):
    envelope, recorder = Envelope("offers@example.net", ["sales@example.com"]), Recorder(settings)
    screening = Pipeline.open(settings).screen(SPAM[10], envelope)
    recorder.add("smtp", SPAM[10], envelope, screening, screening.site, Action.DELIVERED)
    recorder.flush()
    with closing(Archivist(settings)) as archivist:
        archivist.round()


def save(host, revision):
    with closing(sqlite3.connect(host.database.name)) as database:
        dump = "\n".join(database.iterdump())
    (FORMATS / f"{revision}.sql.xz").write_bytes(lzma.compress(dump.encode()))
    with (FORMATS / f"{revision}.backup").open("wb") as file:
        back_up(host.database, file)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Host(Path(folder)) as host:
        teach(host)
        filter_one_message(host.settings)
        SenderLists(host.settings, host.database).add("block", ["pest.example"], "postmaster")
        save(host, revisions()[-1])
