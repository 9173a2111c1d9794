"""Read the settings again while the daemon runs."""

from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from spamd.bayes.tokenizer import Tokenizer
from spamd.logs import log
from spamd.settings.loading import load_settings
from spamd.settings.schema import LISTENERS, Settings
from spamd.settings.section import Section

S = TypeVar("S", bound=Section)

_FIXED_AT_START = ("state_dir", "database", "workers")
_FIXED_IN_A_LISTENER = ("listen", "mode", "group")


def reloaded(file: Path | None, running: Settings) -> Settings:
    """The file's settings, but for those that only a restart can change."""
    settings = load_settings(file)
    Tokenizer(settings.scorer)  # its word lists must be there before workers depend on them
    listeners = {
        name: _keeping(
            _FIXED_IN_A_LISTENER, getattr(settings, name), getattr(running, name), f"{name}."
        )
        for name in LISTENERS
    }
    return _keeping(_FIXED_AT_START, replace(settings, **listeners), running)


def _keeping(keys: tuple[str, ...], new: S, old: S, section: str = "") -> S:
    for key in keys:
        if getattr(new, key) != getattr(old, key):
            log.warning("restart_needed", setting=section + key)
    return replace(new, **{key: getattr(old, key) for key in keys})
