"""Errors that an operator can act on. Each is one line that names the cause and the remedy."""

import os
import sys


class SpamdError(Exception):
    """Printed without a traceback; the command ends with `exit_code`."""

    exit_code = 1

    def __reduce__(self) -> tuple[object, ...]:
        """Come back from a child as it was: a subclass's `__init__` would word the text again."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


class SettingsError(SpamdError):
    """The settings are wrong, so trying again cannot help."""

    exit_code = os.EX_CONFIG


def describe(error: BaseException) -> str:
    """An error in one line, without the `[Errno 2]` that means nothing to a reader."""
    if isinstance(error, SpamdError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return ": ".join([type(error).__name__, *str(error).splitlines()[:1]])


def how_to_install(extra: str) -> str:
    """Names this very interpreter: a bare `pip` is seldom that of spamd's environment."""
    return f"in spamd's source folder, run `{sys.executable} -m pip install '.[{extra}]'`"
