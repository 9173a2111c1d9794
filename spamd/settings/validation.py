"""Turn what YAML read into typed sections, or say which key is wrong and what to write."""

import re
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from spamd.settings.policy import Network
from spamd.settings.section import Conflict, Section
from spamd.sockets import Address

S = TypeVar("S", bound=Section)

_REMEDIES: dict[Any, str] = {
    Address: "HOST:PORT, like 127.0.0.1:10025, or unix:PATH",
    Network: "one network to an entry, like 192.0.2.0/24",
    Path: "a path",
    bool: "true or false",
    str: "text in quotes",
}


class Validator:
    def __init__(self, start: Path) -> None:
        self._start = start

    def section(self, kind: type[S], given: dict[Any, Any]) -> S:
        types = {field.name: field.type for field in msgspec.structs.fields(kind)}
        values = {}
        for key, value in given.items():
            if key not in types:
                name = str(key).partition(":")[0]  # what follows a colon is a value, maybe secret
                raise Conflict(name, f"no such setting; {_suggestion(name, list(types))}")
            # A key with nothing after it, as when its lines are commented out, keeps its default.
            if value is not None or NoneType in get_args(types[key]):
                values[key] = self._under(key, types[key], value)
        return kind(**values)

    def _under(self, key: str, kind: Any, given: Any) -> Any:
        try:
            return self._value(kind, given)
        except Conflict as error:
            raise Conflict(f"{key}.{error.key}".rstrip("."), str(error)) from None

    def _value(self, kind: Any, given: Any) -> Any:
        if get_origin(kind) is tuple:
            entries = given if isinstance(given, list) else [given]
            return tuple(self._single(get_args(kind)[0], entry) for entry in entries)
        if get_origin(kind) is dict:
            key_kind, value_kind = get_args(kind)
            return {
                self._under(key, key_kind, key): self._under(key, value_kind, value)
                for key, value in _mapping(given).items()
            }
        if isinstance(kind, type) and issubclass(kind, Section):
            return self.section(kind, _mapping(given))
        return self._single(kind, given)

    def _single(self, kind: Any, given: Any) -> Any:
        if given is None and NoneType in get_args(kind):
            return None
        try:
            # msgspec tries only the text member of a union, so offer it each member in turn.
            *others, last = _members(kind)
            for member in others:
                try:
                    return self._convert(member, given)
                except msgspec.ValidationError:
                    continue
            return self._convert(last, given)
        except msgspec.ValidationError:
            remedy = " or ".join(map(_remedy, _members(kind)))
            raise Conflict("", f"{_shown(given)} will not do; write {remedy}") from None

    def _convert(self, kind: Any, given: Any) -> Any:
        if isinstance(given, str):
            given = re.sub(r"^\.(?=\d+$)", "0.", given.strip())  # .9 is a number to YAML too
        return msgspec.convert(given, kind, strict=False, dec_hook=self._from_text)

    def _from_text(self, kind: type, given: Any) -> Any:
        if not (isinstance(given, str) and given and given.isprintable()):
            raise TypeError("expected text")
        if kind is Address:
            return Address.parse(given, self._start)
        if kind is not Path:
            return kind(given)
        try:
            return self._start / Path(given).expanduser()
        except RuntimeError:
            raise Conflict("", "names an unknown home folder; write the whole path") from None


def _mapping(given: Any) -> dict[Any, Any]:
    if not isinstance(given, dict | None):
        raise Conflict("", "holds further keys; write them below it, indented, as `key: value`")
    return given or {}


def _members(kind: Any) -> list[Any]:
    is_union = get_origin(kind) not in (None, Annotated, Literal)
    return [member for member in get_args(kind) if member is not NoneType] if is_union else [kind]


def _remedy(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(get_args(kind))
    if get_origin(kind) is Annotated:
        return str(get_args(kind)[1].description)
    return _REMEDIES.get(kind, "a number")


def _shown(given: Any) -> str:
    """A misplaced database URL must not put its password in the error."""
    text = repr(given)
    return "this value" if "://" in text or "pass" in text.lower() else text


def _suggestion(key: str, known: list[str]) -> str:
    from difflib import get_close_matches  # only an error pays for this import

    if close := get_close_matches(key.lower(), known, n=1):
        return f"did you mean {close[0]}?"
    return f"check its indentation, or use one of {', '.join(known)}"
