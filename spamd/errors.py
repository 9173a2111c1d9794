"""Errors that an operator can act on. Each is one line that names the cause and the remedy."""

import os


class SpamdError(Exception):
    """Printed without a traceback; the command ends with `exit_code`."""

    exit_code = 1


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
