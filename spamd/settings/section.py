"""What every section of the settings is made of.

`config/spamd.yaml` says what each key means. A type's description is the remedy that an error
offers: "write ...".
"""

from typing import Annotated

from msgspec import Meta, Struct


class Section(Struct, frozen=True, kw_only=True):
    """A group of keys. `__post_init__` raises Conflict if they do not fit together."""


class Conflict(Exception):
    """Keys that are each valid but wrong together."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


Probability = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1, like 0.9")]
Count = Annotated[int, Meta(ge=0, description="a whole number, digits only")]
Positive = Annotated[int, Meta(ge=1, description="a whole number from 1 up, digits only")]
Seconds = Annotated[float, Meta(gt=0, le=1e6, description="a number of seconds, without a unit")]
Days = Annotated[float, Meta(ge=0, le=1e5, description="a number of days, without a unit")]
Mode = Annotated[str, Meta(pattern=r"^(0o?)?[0-7]{3}$", description="an octal mode, like 0660")]
Word = Annotated[
    str, Meta(pattern=r"^[^\s,;]+\Z", description="one name, without spaces or commas")
]
