"""What the commands' syntax has in common, and the little that we add to click's.

A command is a function that returns its exit code, or None for 0.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import click

from spamd.settings.loading import load_settings, settings_file
from spamd.settings.schema import Settings

P = ParamSpec("P")
R = TypeVar("R")

# Completed as a file's name. Whoever opens it says what is wrong with it.
PATH = click.Path(readable=False, allow_dash=True)
WHOLE_NUMBER = click.IntRange(1, 2**63 - 1)  # the most that a database takes


class Several(click.Option):
    """An option that takes every value up to the next option, as in `--spam *.eml`."""

    def __init__(self, *args: Any, alone: str | None = None, **kwargs: Any) -> None:
        """`alone` is the value that the option has when none follows it."""
        super().__init__(*args, **kwargs)
        self.alone = alone


class Command(click.Command):
    """Takes `--config`, options with several values, and any option's unambiguous start."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        config = click.Option(
            ["--config"],
            metavar="FILE",
            type=PATH,
            callback=_note_config,
            expose_value=False,
            help="settings (default: $SPAMD_CONFIG, then /etc/spamd-filter/spamd.yaml)",
        )
        self.params.append(config)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._spelled_out(ctx, args[::-1]))
        except click.UsageError as error:
            error.ctx = ctx  # so that the error names this command's help
            raise

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        takes_paths = any(isinstance(p, Several) and p.type is PATH for p in self.params)
        if takes_paths and not incomplete.startswith("-"):
            return PATH.shell_complete(ctx, self.params[0], incomplete)
        return super().shell_complete(ctx, incomplete)

    def _spelled_out(self, ctx: click.Context, stack: list[str]) -> list[str]:
        """Turn `--sp a b` into `--spam=a --spam=b`. The next word is last on the stack."""
        options = {name: option for option in self.get_params(ctx) for name in option.opts}
        words = []
        while stack and stack[-1] != "--":
            word = stack.pop()
            if not word.startswith("--"):
                words.append(word)
                if isinstance(self, click.Group) and not ctx.allow_interspersed_args:
                    break  # the rest is for the command that it names
                continue
            name, equals, value = word.partition("=")
            if len(longer := [known for known in options if known.startswith(name)]) == 1:
                name = longer[0]
            option = None if equals else options.get(name)
            if isinstance(option, Several):
                values = []
                while stack and (stack[-1] == "-" or not stack[-1].startswith("-")):
                    values.append(stack.pop())
                if not (values or option.alone or ctx.resilient_parsing):
                    raise click.UsageError(f"Option '{name}' requires an argument")
                words += [f"{name}={value}" for value in values or [option.alone or ""]]
            elif isinstance(option, click.Option) and not option.is_flag and stack:
                words += [name, stack.pop()]
            else:
                words.append(name + equals + value)
        return words + stack[::-1]


class Group(Command, click.Group):
    command_class = Command

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, no_args_is_help=False, **kwargs)


def command(name: str | None = None) -> Callable[[Callable[..., int | None]], Command]:
    """Declare a command, which `main.COMMANDS` must list too."""
    return click.command(name, cls=Command)


def with_settings(run: Callable[Concatenate[Settings, P], R]) -> Callable[P, R]:
    """Give a command the settings as its first argument."""

    @wraps(run)
    def load_and_run(*args: P.args, **kwargs: P.kwargs) -> R:
        return run(load_settings(chosen_settings_file()), *args, **kwargs)

    return load_and_run


def config_option() -> str | None:
    """What `--config` says, before or after the command's name."""
    return click.get_current_context().meta.get("config")


def chosen_settings_file() -> Path | None:
    return settings_file(config_option())


def _note_config(context: click.Context, _: click.Parameter, file: str | None) -> None:
    if file is not None:
        context.meta["config"] = file


def _moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(f"write 2026-03-01 or 2026-03-01T14:30, not {text!r}") from None


flag = partial(click.option, is_flag=True)
several = partial(click.option, cls=Several, multiple=True)
date_option = partial(click.option, metavar="DATE", type=_moment)
user_option = partial(click.option, "--user", metavar="ADDRESS")
json_option = flag("--json", "as_json", help="print one JSON object a line")
limit_option = click.option(
    "--limit", metavar="N", type=WHOLE_NUMBER, default=50, help="show the newest N (default: 50)"
)
