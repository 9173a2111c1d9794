"""What the learner last published in the state folder: model, layers, lists and address books."""

from collections.abc import Mapping

from msgspec import DecodeError, Raw, msgpack

from spamd.bayes.model import Model
from spamd.bayes.personal import Layers
from spamd.bayes.snapshot import SnapshotReader
from spamd.bayes.tokenizer import is_usable
from spamd.errors import describe
from spamd.files import replacing
from spamd.filtering.address_books import AddressBooks
from spamd.logs import log
from spamd.settings.schema import Settings

Entries = Mapping[str, str | None]
"""Listed senders: None for a blocked one, and for an allowed one its networks, between spaces."""


class PublishedLists:
    """The allow and block lists: a line with their version, then each user's in MessagePack."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.state_dir / "lists"
        self.site: Entries = {}
        self.users: Mapping[str, Raw] = {}
        self._version = ""

    def of_user(self, user: str) -> Entries:
        return msgpack.decode(packed) if (packed := self.users.get(user)) else {}

    def version(self) -> str:
        try:
            with self.path.open("rb") as file:
                return file.readline().decode(errors="replace").removesuffix("\n")
        except FileNotFoundError:
            return ""

    def refresh(self) -> None:
        """Take up a new file. If it is unreadable, the last lists stay."""
        try:
            if (version := self.version()) != self._version:
                self._version = version
                packed = self.path.read_bytes().partition(b"\n")[2] if version else None
                users = msgpack.decode(packed, type=dict[str, Raw]) if packed else {}
                self.site = msgpack.decode(users.pop("")) if "" in users else {}
                self.users = users
        except PermissionError:
            pass  # as for the model, which reports it
        except (OSError, DecodeError) as error:
            log.error("lists_unreadable", problem=f"{describe(error)}; delete {self.path}")

    def write(self, version: str, lists: Mapping[str, Entries]) -> None:
        with replacing(self.path) as file:
            file.writelines([version.encode(), b"\n", msgpack.encode(lists)])


class Published:
    def __init__(self, settings: Settings) -> None:
        self.layers = Layers(settings.layers_dir)
        self.address_books = AddressBooks(settings.address_books_dir)
        self.lists = PublishedLists(settings)
        self._reader = SnapshotReader(settings.snapshot_dir)
        self._is_readable = False

    def refresh(self) -> None:
        """Raises SnapshotError if the snapshot is unreadable; the last good model then stays."""
        self.lists.refresh()
        self._is_readable = False
        self._reader.refresh()
        self._is_readable = True

    def model_for(self, fingerprint: str) -> Model | None:
        """Return the model, or None if it is unreadable or awaits a rebuild for new tokens."""
        model = self._reader.model
        if model is None:
            return Model.empty(fingerprint) if self._is_readable else None
        return model if is_usable(model.summary.tokenizer, fingerprint) else None
