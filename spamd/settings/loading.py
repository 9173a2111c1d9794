"""Read the settings from a YAML file and the environment.

Every failure is a SettingsError that names the file or variable, the key and the remedy.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
import yaml

from spamd.errors import SettingsError
from spamd.settings.schema import Blocklist, Conflict, DnsServer, Network, Section, Settings
from spamd.sockets import Address

S = TypeVar("S", bound=Section)

SYSTEM_FILE = Path("/etc/spamd-filter/spamd.yaml")
SYSTEM_STATE = "/var/lib/spamd-filter"
_PLACES = re.compile(rb"^state_dir: .+|^local:.*\n(?:\s*#.*\n)* +listen: .+", re.MULTILINE)
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float", "tag:yaml.org,2002:timestamp")
_REMEDIES: dict[Any, str] = {
    Address: "HOST:PORT, like 127.0.0.1:10025, or unix:PATH",
    Network: "one network to an entry, like 192.0.2.0/24",
    DnsServer: "an IP address, like 127.0.0.1 or 127.0.0.1:5353",
    Blocklist: "a zone, like list.example or list.example=127.0.0.[2..9]",
    Path: "a path",
    bool: "true or false",
    str: "text in quotes",
}


def settings_file(given: str | None) -> Path | None:
    """The file named by `--config` or `SPAMD_CONFIG`, or else the system's, if there is one."""
    if name := given or os.environ.get("SPAMD_CONFIG"):
        return Path(name).absolute()
    return SYSTEM_FILE if SYSTEM_FILE.exists() else None


def load_settings(file: Path | None) -> Settings:
    """Relative paths start at the file, or without one at the working directory."""
    given = _read(file) if file else {}
    variables = _apply_environment(given)
    if given.get("state_dir") is None:
        given["state_dir"] = os.environ.get("STATE_DIRECTORY") or "state"
    try:
        return Validator(start=file.parent if file else Path.cwd()).section(Settings, given)
    except Conflict as error:
        origin = variables.get(error.key) or file or "settings"
        raise SettingsError(f"{origin}: {error.key}: {error}") from None


def salvage_settings(file: Path) -> Settings | None:
    """Take only `state_dir` and `local.listen` from a faulty file, if they lead to a site."""
    with suppress(SettingsError, OSError):
        try:
            given = _read(file)
        except SettingsError:  # those lines may still be YAML by themselves
            lines = _PLACES.findall(file.read_bytes())
            given = {key: value for line in lines for key, value in _parse(line, "").items()}
        _apply_environment(given)
        local = given.get("local")
        usual = SYSTEM_STATE if file == SYSTEM_FILE else "state"
        kept = {
            "state_dir": given.get("state_dir") or usual,
            "local": {"listen": local.get("listen")} if isinstance(local, dict) else {},
        }
        with suppress(Conflict):
            settings = Validator(start=file.parent).section(Settings, kept)
            return settings if settings.state_dir.is_dir() else None
    return None


class _RepeatedKey(yaml.MarkedYAMLError):
    pass


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value} appears twice"
                raise _RepeatedKey(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# Numbers stay text until the key's type is known: to YAML, 0660 is 432 and 1:30 is 90.
for _tag in _NUMBER_TAGS:
    _Loader.add_constructor(_tag, _Loader.yaml_constructors["tag:yaml.org,2002:str"])


def _read(file: Path) -> dict[str, Any]:
    try:
        given = _parse(file.read_bytes(), str(file))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}; name a readable settings file") from None
    if not isinstance(given, dict | None):
        raise SettingsError(f"{file}: write the settings as lines of `key: value`")
    return given or {}


def _parse(text: bytes | str, origin: str) -> Any:
    # The library's own message quotes the line, which may hold a password.
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SettingsError(f"{origin}: line {line}: {_explained(error, text)}") from None
    except yaml.YAMLError:
        raise SettingsError(f"{origin}: is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, LookupError, OverflowError):  # what the library lets slip
        raise SettingsError(f"{origin}: put values with ! or \\ in single quotes") from None


def _explained(error: yaml.MarkedYAMLError, text: bytes | str) -> str:
    if isinstance(error, _RepeatedKey):
        return f"{error.problem}; merge the two"
    if "\N{NO-BREAK SPACE}".encode() in os.fsencode(text):
        return f"{error.problem} (there is a no-break space, as from a web page; type a plain one)"
    return f"{error.problem} (indent with spaces, and quote values that start with any of [*@%:)"


def _apply_environment(given: dict[str, Any]) -> dict[str, str]:
    """Let `SPAMD_POLICY__THRESHOLD` override `policy.threshold`. Returns each key's variable."""
    variables = {}
    for variable, text in os.environ.items():
        if not text.strip():  # as a script or Compose passes on a variable that was never set
            continue
        *sections, key = path = variable.removeprefix("SPAMD_").lower().split("__")
        if variable.startswith("SPAMD_") and (sections or key in Settings.__struct_fields__):
            place = given
            for section in sections:
                if not isinstance(place.get(section), dict):
                    place[section] = {}
                place = place[section]
            place[key] = _from_variable(text.strip(), variable, key)
            variables[".".join(path)] = variable
    return variables


def _from_variable(text: str, variable: str, key: str) -> Any:
    if text == "null":
        return None
    is_collection = text[0] + text[-1] in ("[]", "{}") and key != "subject_tag"
    return _parse(text, variable) if is_collection else text


class Validator:
    """Turns what YAML read into typed sections, or says which key is wrong and what to write."""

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
        if given is not None and get_origin(member := _members(kind)[0]) is tuple:
            kind = member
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
