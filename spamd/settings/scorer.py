"""Settings of the tokenizer and the scoring method."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from spamd.settings.section import Positive, Probability, Section


class ScorerSettings(Section, frozen=True):
    method: Literal["adaptive", "textbook", "multinomial"] = "adaptive"
    minimum_lessons: Positive = 50
    alpha: Annotated[float, Meta(ge=0, le=1e6, description="a number from 0 up, like 1")] = 1.0
    prior: Probability | Literal["measured"] | None = None  # None: the method's custom
    pairs: bool = False
    lemmatise: str | None = None
    stop_words: Path | None = None
