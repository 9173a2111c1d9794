"""Read the settings from a YAML file and the environment.

Every failure is a SettingsError that names the file or variable, the key and the remedy.
"""

import os
from pathlib import Path
from typing import Any

import yaml

from spamd.errors import SettingsError
from spamd.settings.schema import Settings
from spamd.settings.section import Conflict
from spamd.settings.validation import Validator

SYSTEM_FILE = Path("/etc/spamd-filter/spamd.yaml")
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float", "tag:yaml.org,2002:timestamp")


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
