"""How well `learn --mailboxes` teaches, and what it costs on a large site.

    .venv/bin/python benchmarks/sweeps.py accuracy CORPUS... [--imap]
    .venv/bin/python benchmarks/sweeps.py scale CORPUS... [--files 1000000]

`accuracy` files the first 70% of each corpus into 150 mailboxes in three languages, as untidily as
people do, and tests on the rest. With --imap, a private Dovecot serves them from mdbox.
"""

import os
import random
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.corpus import Corpus, Mail, load, well_formed
from benchmarks.scale import measured
from spamd.learning.lesson import Lesson
from spamd.store import ledger
from spamd.store.database import open_database
from tests.support.daemon import Site
from tests.support.mailboxes import MASTER_PASSWORD, running_imap_server, store

USERS = [f"user{number}@example.com" for number in range(150)]
TAUGHT_SHARE = 0.7
LANGUAGES = [
    {"Junk": "Junk E-mail", "Trash": "Deleted Items", "Archive": "Archive.2002"},
    {"Junk": "Spamverdacht", "Trash": "Gel&APY-schte Elemente", "Archive": "Ablage"},
    {"Junk": "Correo no deseado", "Trash": "Papelera", "Archive": "Archivo"},
]
VERDICT = b"X-Spam-Flag: YES\nX-Spam-Probability: 0.9900; verdict=spam; id=0\n"


class Place(NamedTuple):
    folder: str
    flags: str | None
    mark: bytes = b""


# Where each label ends up, in per cent. One in a hundred spams is read and left in the inbox.
PLACES = {
    False: {
        Place("", "S"): 60,
        Place("Archive", "RS"): 25,
        Place("", None): 6,
        Place("Trash", "S"): 8,
        Place("Junk", None, VERDICT): 1,
    },
    True: {
        Place("Junk", "S"): 50,
        Place("Junk", ""): 25,
        Place("Junk", None, VERDICT): 8,
        Place("Trash", "S"): 7,
        Place("", "ST"): 4,
        Place("", None): 5,
        Place("", "S"): 1,
    },
}
MISLABELLED = Place("Ofertas", "S")  # one user's own name for Junk, which gets 40 spams


def maildir(root: Path, user: str) -> Path:
    return root.joinpath(*reversed(user.split("@")), "Maildir")


def without_postmark(raw: bytes) -> bytes:
    return raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw


def file_mail(root: Path, mail: Sequence[Mail]) -> set[bytes]:
    """Build the tree. Returns the identities that only Junk, Trash and deleted mail have."""
    chance, discarded, kept, misfiled = random.Random(1), set(), set(), 0
    for is_spam, raw in mail:
        user = chance.randrange(len(USERS))
        [place] = chance.choices(list(PLACES[is_spam]), list(PLACES[is_spam].values()))
        if is_spam and misfiled < 40:
            user, place, misfiled = 2, MISLABELLED, misfiled + 1
        folder = LANGUAGES[user % len(LANGUAGES)].get(place.folder, place.folder)
        store(maildir(root, USERS[user]), folder, [place.mark + raw], place.flags)
        is_discarded = place.folder in ("Junk", "Trash", "Ofertas") or "T" in (place.flags or "")
        (discarded if is_discarded else kept).add(Lesson.on(raw, is_spam).identity)
    return discarded - kept


def save(site: Site, name: str, mail: Sequence[Mail]) -> tuple[Path, Path]:
    spam = site.save(f"{name}-spam", (raw for is_spam, raw in mail if is_spam))
    return spam, site.save(f"{name}-ham", (raw for is_spam, raw in mail if not is_spam))


def errors(site: Site, spam: Path, ham: Path) -> tuple[int, int]:
    lost = sum(result["verdict"] == "spam" for result in site.json("check", ham))
    return lost, sum(result["verdict"] != "spam" for result in site.json("check", spam))


def taught_as_ham(site: Site, identities: set[bytes]) -> int:
    with open_database(site.settings) as database, database.reading() as connection:
        return sum(not lesson.is_spam for lesson in ledger.on_messages(connection, identities))


def sources(root: Path, with_imap: bool) -> Iterator[tuple[str, list[object]]]:
    yield "Maildir", [root]
    if with_imap:
        with running_imap_server(USERS) as server:
            for user in USERS:
                server.take_over(user, maildir(root, user))
            (users := server.folder / "list").write_text("\n".join(USERS))
            (password := server.folder / "password").write_text(MASTER_PASSWORD)
            files = ["--users-file", users, "--password-file", password]
            yield "IMAP, mdbox", [server.url("master"), *files, "--ca-file", server.certificate]


def accuracy(folder: Path, corpora: Sequence[Corpus], with_imap: bool) -> None:
    taught, held_out = [], []
    for corpus in corpora:
        mail = [Mail(is_spam, without_postmark(raw)) for is_spam, raw in corpus.mail]
        cut = int(TAUGHT_SHARE * len(mail))
        taught, held_out = taught + mail[:cut], held_out + mail[cut:]
    discarded = file_mail(folder / "vmail", taught)
    ideal = Site(folder / "ideal")
    tests, (spam, ham) = save(ideal, "test", held_out), save(ideal, "true", taught)
    ideal.run("learn", "--spam", spam, "--ham", ham)
    best = errors(ideal, *tests)
    print(f"{len(taught):,} filed, {len(held_out):,} held out")
    print("true labels of all: {} ham lost, {} spam missed".format(*best))
    for name, words in sources(folder / "vmail", with_imap):
        site = Site(folder / name)
        [result] = site.json("learn", "--mailboxes", *words)
        found, wrong = errors(site, *tests), taught_as_ham(site, discarded)
        doubted = sum("mislabelled" in (f["folder_left_out"] or "") for f in result["folders"])
        ratio = sum(found) / sum(best)
        print(
            f"{name}: {found[0]} ham lost, {found[1]} spam missed, {ratio:.2f} times the errors; "
            f"{wrong} Junk, Trash or deleted taught as ham; {result['learned']:,} lessons, "
            f"{doubted} mislabelled folders; {'met' if ratio <= 1.25 and not wrong else 'missed'}"
        )


def large_tree(root: Path, mail: Sequence[Mail], files: int) -> None:
    """Make mailboxes of 1,000 files. The newest 30 of each label are distinct, the rest links."""
    old = {label: [raw for is_spam, raw in mail if is_spam == label] for label in (True, False)}
    originals = {
        label: cycle(store(root.parent / f"{label}", "", raws, arrived=1e9))
        for label, raws in old.items()
    }
    texts, chance = {label: cycle(raws) for label, raws in old.items()}, random.Random(1)
    for number in range(files // 1000):
        user = f"user{number}@example.com"
        for folder, size in (
            ("", 500),
            ("Archive", 200),
            ("Junk", 150),
            ("Sent", 100),
            ("Trash", 50),
        ):
            is_spam, distinct = folder == "Junk", 30 if folder in ("", "Junk") else 1
            fresh = (
                without_postmark(next(texts[is_spam])) + b"\n%x\n" % chance.getrandbits(64)
                for _ in range(distinct)
            )
            cur = store(maildir(root, user), folder, fresh)[0].parent
            for link in range(size - distinct):
                os.link(next(originals[is_spam]), f"{cur}/1000000000.{link}.host:2,S")


def scale(folder: Path, corpora: Sequence[Corpus], files: int) -> None:
    large_tree(folder / "vmail", [each for corpus in corpora for each in corpus.mail], files)
    site = Site(folder / "site")
    for run in ("first sweep", "nothing new"):
        print(f"{files:,} files, {run}: {measured(site, 'learn', '--mailboxes', folder / 'vmail')}")
    print(site.run("status").stdout.decode())
    print("Targets: 180 s of CPU and 1,000 MB, then a tenth of the first sweep's time")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "scale"])
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--imap", action="store_true")
    parser.add_argument("--files", type=int, default=1_000_000)
    arguments = parser.parse_args()
    corpora = [well_formed(load(folder)) for folder in arguments.corpora]
    with TemporaryDirectory() as folder:
        if arguments.measure == "accuracy":
            accuracy(Path(folder), corpora, arguments.imap)
        else:
            scale(Path(folder), corpora, arguments.files)


if __name__ == "__main__":
    main()
