"""Keep the allow and block lists of the site and of each user, and publish them for the workers.

Each change gives the lists a new version. Every host's learner looks at that, and writes the file
that its workers read. Lists that are opened for a user hold only that user's entries.
"""

import re
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, func, select, tuple_, update

from spamd.errors import SpamdError
from spamd.files import locked
from spamd.filtering.evidence.lists import entries_for, entry_of
from spamd.filtering.published import PublishedLists
from spamd.history.terms import read_term
from spamd.learning.lesson import NAME_LENGTH, UserNames
from spamd.settings.schema import Network, Settings
from spamd.store.bulk import chunks, insert_named
from spamd.store.database import Database
from spamd.store.ledger import SITE
from spamd.store.tables import listed_senders, lists_version
from spamd.text import shortened, storable

Kind = Literal["allow", "block"]

MOST_FOR_A_USER, MOST_FOR_THE_SITE = 2_000, 200_000  # every worker holds them in memory
MOST_NETWORKS = 20
WIDEST_NETWORK = {4: 8, 6: 16}  # a wider one would let anyone pose as the sender

_ENTRY = re.compile(r"(?:[^\s<>*]{1,64}@)?[\w-]+(?:\.[\w-]+)*")


class Listed(NamedTuple):
    entry: str
    list: str
    user: str | None
    networks: Sequence[str]
    """Mail from these counts as the allowed sender's without proof."""
    added_by: str
    added_at: float


class SenderLists:
    def __init__(self, settings: Settings, database: Database, user: str | None = None) -> None:
        self._settings, self._database = settings, database
        self._names = UserNames(settings.users)
        self._user = None if user is None else self._names.of_address(user)
        self._is_own = listed_senders.c.scope.in_(
            [SITE] if user is None else self._names.scopes_to_search(user)
        )

    def add(
        self, kind: Kind, entries: Sequence[str], by: str, networks: Iterable[str] = ()
    ) -> list[Listed]:
        """Add all or none. An entry that is on the other list moves."""
        if word := next((text for text in entries if text.strip().isalnum()), None):
            raise SpamdError(
                f"“{shortened(word, 80)}” is not an address or a domain; "
                "for a whole top-level domain, write a dot before it"
            )
        ranges = [_network(text) for text in dict.fromkeys(networks)]
        if ranges and kind == "block":
            raise SpamdError("only an allowed sender can be tied to a network")
        if len(ranges) > MOST_NETWORKS:
            raise SpamdError(f"an entry takes up to {MOST_NETWORKS} networks; name wider ones")
        by, now = storable(by, NAME_LENGTH), time.time()
        added = [
            Listed(e, kind, self._user, ranges, by, now)
            for e in dict.fromkeys(map(_checked, entries))
        ]
        stored = {"scope": self._user or SITE, "networks": " ".join(ranges)}
        most = MOST_FOR_A_USER if self._user else MOST_FOR_THE_SITE
        with self._database.writing() as connection:
            note_change(connection)
            self._delete(connection, [listed.entry for listed in added])
            insert_named(
                connection, listed_senders, (listed._asdict() | stored for listed in added)
            )
            if connection.execute(select(func.count()).where(self._is_own)).scalar_one() > most:
                raise SpamdError(
                    f"these lists hold up to {most:,} entries; block whole domains, or remove some"
                )
        return added

    def remove(self, kind: Kind, entries: Iterable[str]) -> list[Listed]:
        """Remove all or none."""
        wanted = list(dict.fromkeys(map(_checked, entries)))
        on_list = select(listed_senders).where(self._is_own, listed_senders.c.list == kind)
        with self._database.writing() as connection:
            note_change(connection)
            parts = (on_list.where(listed_senders.c.entry.in_(chunk)) for chunk in chunks(wanted))
            found = [listed for part in parts for listed in self._read(connection, part)]
            if missing := set(wanted) - {listed.entry for listed in found}:
                whose = f"{self._user}'s" if self._user else "the site's"
                raise SpamdError(f"{min(missing)} is not on {whose} {kind} list")
            self._delete(connection, wanted)
        return found

    def clear(self) -> int:
        """Remove every entry, and return how many there were."""
        with self._database.writing() as connection:
            note_change(connection)
            return connection.execute(delete(listed_senders).where(self._is_own)).rowcount

    def page(
        self, term: str = "", after: tuple[str, str] | None = None, limit: int | None = None
    ) -> list[Listed]:
        """List entries by user and entry. Without a user, the site's and then every user's.

        `after` is the user (or "") and the entry that ended the page before.
        """
        scope, entry = listed_senders.c.scope, listed_senders.c.entry
        found = select(listed_senders).where(*self._visible()).order_by(scope, entry).limit(limit)
        parts = read_term(term := storable(term, NAME_LENGTH))
        for address in parts.addresses:
            found = found.where(
                entry.in_(entries_for(address)) | scope.in_(self._names.scopes_to_search(address))
            )
        for word in term.lower().split() if not parts.addresses else ():
            found = found.where(
                entry.contains(word, autoescape=True) | scope.contains(word, autoescape=True)
            )
        if after:
            found = found.where(tuple_(scope, entry) > tuple(map(storable, after)))
        with self._database.reading() as connection:
            return self._read(connection, found)

    def matching(self, address: str) -> list[Listed]:
        """List the site's and this user's entries that cover a sender, in order of precedence."""
        covering = entries_for(storable(address, NAME_LENGTH))
        in_scope = self._is_own | (listed_senders.c.scope == SITE)
        found = select(listed_senders).where(in_scope, listed_senders.c.entry.in_(covering))
        with self._database.reading() as connection:
            listed = self._read(connection, found)
        return sorted(listed, key=lambda one: (covering.index(one.entry), one.list == "allow"))

    def publish(self) -> None:
        """Write the workers' file, unless it is up to date."""
        file = PublishedLists(self._settings)
        with self._database.reading() as connection:
            if file.version() == self._version(connection):
                return
        # Read again under the lock, or an older state could be written after a newer one.
        with locked(file.path.with_suffix(".lock")), self._database.reading() as connection:
            rules: dict[str, dict[str, str | None]] = defaultdict(dict)
            columns = (listed_senders.c[name] for name in ("scope", "entry", "list", "networks"))
            for scope, entry, kind, networks in connection.execute(select(*columns)).all():
                rules[self._names.of_scope(scope)][entry] = networks if kind == "allow" else None
            file.write(self._version(connection), rules)

    def _version(self, connection: Connection) -> str:
        """The users' names depend on the settings too. Lists that were never changed have none."""
        version = connection.execute(select(lists_version.c.version)).scalar_one()
        return " ".join([version, *self._names.local_domains]) if version else ""

    def _visible(self) -> list[ColumnElement[bool]]:
        return [self._is_own] if self._user else []

    def _delete(self, connection: Connection, entries: Collection[str]) -> None:
        for chunk in chunks(entries):
            connection.execute(
                delete(listed_senders).where(self._is_own, listed_senders.c.entry.in_(chunk))
            )

    def _read(self, connection: Connection, query: Select[Any]) -> list[Listed]:
        return [
            Listed(
                row.entry,
                row.list,
                row.scope or None,
                row.networks.split(),
                row.added_by,
                row.added_at,
            )
            for row in connection.execute(query)
        ]


def note_change(connection: Connection) -> None:
    """Give the lists a new version, which also makes other writers wait for this transaction."""
    connection.execute(update(lists_version).values(version=secrets.token_hex(8)))


def _checked(text: str) -> str:
    """Take an address or a domain, also as a pasted From line or as `*@example.com`."""
    addresses = read_term(text).addresses if "<" in text else ()
    given = addresses[0] if len(addresses) == 1 else storable(text).strip().removeprefix("mailto:")
    entry = entry_of(given.removeprefix("*"))
    if re.fullmatch(r"[\d.]+(/\d+)?|[\da-f:]*:[\da-f:./]*", entry):
        raise SpamdError(
            f"{shortened(text, 80)} is a network, not a sender; put it in trust.allow_networks "
            "or trust.block_networks"
        )
    if not (_ENTRY.fullmatch(entry) and entry.isprintable() and len(entry) <= NAME_LENGTH):
        raise SpamdError(
            f"“{shortened(text, 80)}” is not one address or domain, like sales@example.com or "
            "example.com"
        )
    return entry


def _network(text: str) -> str:
    try:
        network = Network(text.strip()).range
    except ValueError:
        raise SpamdError(
            f"“{shortened(text, 80)}” is not a network, like 192.0.2.7 or 192.0.2.0/24"
        ) from None
    if network.prefixlen < WIDEST_NETWORK[network.version]:
        raise SpamdError(f"{network} is too wide: almost anyone could pose as the sender")
    return str(network)
