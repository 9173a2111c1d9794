"""Score mail outside the daemon, on a model that holds every lesson so far."""

import os

from spamd.bayes.snapshot import SnapshotError
from spamd.errors import SettingsError, SpamdError
from spamd.filtering.pipeline import Pipeline
from spamd.settings.schema import Settings


def open_pipeline(settings: Settings) -> Pipeline:
    """Return a pipeline. The database is slow to open, so the snapshot serves alone if it can."""
    if settings.state_dir.exists() and not os.access(settings.state_dir, os.R_OK | os.X_OK):
        raise SpamdError(f"{settings.state_dir} is private; run this as its owner or as root")
    pipeline = _published(settings)
    # With a database server, another host may have learned since.
    if pipeline and not settings.database:
        return pipeline

    from spamd.learning.teacher import open_teacher
    from spamd.store.database import DatabaseMissing

    try:
        with open_teacher(settings) as teacher:
            if teacher.publisher.checked_state().suits(teacher.tokenizer.fingerprint):
                teacher.publisher.publish()
                teacher.correspondents.publish()
            else:
                teacher.update_model()
    except DatabaseMissing:
        pass  # nothing has been taught yet
    except SettingsError:
        raise
    except SpamdError:
        if pipeline is None:
            raise
    return Pipeline.open(settings)


def _published(settings: Settings) -> Pipeline | None:
    """Return None if the snapshot is lost, damaged or of another tokenizer."""
    try:
        pipeline = Pipeline.open(settings)
    except SnapshotError:
        return None
    model = pipeline.published.model_for(pipeline.tokenizer.fingerprint)
    never_taught = not (settings.database or settings.state_dir.exists())
    return pipeline if model and (model.summary.generation or never_taught) else None
