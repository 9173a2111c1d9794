"""The model and the personal layers that the learner last published in the state folder."""

from spamd.bayes.model import Model
from spamd.bayes.personal import Layers
from spamd.bayes.snapshot import SnapshotReader
from spamd.settings.schema import Settings


class Published:
    def __init__(self, settings: Settings) -> None:
        self.layers = Layers(settings.layers_dir)
        self._reader = SnapshotReader(settings.snapshot_dir)
        self._is_readable = False

    def refresh(self) -> None:
        """Raises SnapshotError if the snapshot is unreadable; the last good model then stays."""
        self._is_readable = False
        self._reader.refresh()
        self._is_readable = True

    def model_for(self, fingerprint: str) -> Model | None:
        """None if the model is unreadable, or is of another tokenizer and awaits its rebuild."""
        model = self._reader.model
        if model is None:
            return Model.empty(fingerprint) if self._is_readable else None
        return model if model.summary.tokenizer == fingerprint else None
