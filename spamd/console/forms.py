"""Carry out a form's action exactly once, and lead on to a page that says what came of it."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import ParamSpec, TypeVar
from urllib.parse import urlencode

from flask import flash, redirect, request, session
from werkzeug import Response

from spamd.errors import SpamdError, describe
from spamd.store.database import DatabaseError

PAGE_SIZE = 50
REPEAT_SECONDS = 10  # for how long a form that comes again is taken for a double click

P = ParamSpec("P")
T = TypeVar("T")

# Browsers read `//host` and `/\host` as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f\\]*")


@dataclass
class _Submission:
    """A form that is being carried out, or just was."""

    running: threading.Lock = field(default_factory=threading.Lock)
    ended: float | None = None
    notices: dict[str, object] = field(default_factory=dict)


_submissions: dict[int, _Submission] = {}


def form_id() -> str:
    """Tell one showing of a form from the next, so that only a true repeat counts as one."""
    return secrets.token_hex(8)


def action(then: str) -> Callable[[Callable[P, None]], Callable[P, Response]]:
    """Make a view of a function that changes something. It leads on to `next`, or else to `then`.

    After a double click the browser shows only the second answer. So the repeat waits for the
    first request, does nothing, and passes on the first one's notices.
    """

    def decorate(act: Callable[P, None]) -> Callable[P, Response]:
        @wraps(act)
        def view(*args: P.args, **kwargs: P.kwargs) -> Response:
            submission = _submission()
            with submission.running:
                if submission.ended is None:
                    try:
                        act(*args, **kwargs)
                    except (SpamdError, OSError) as problem:
                        complain([describe(problem)])
                    finally:
                        submission.ended, submission.notices = time.monotonic(), dict(session)
            session.update(submission.notices)
            return go_on(then)

        return view

    return decorate


def _submission() -> _Submission:
    for key, known in list(_submissions.items()):
        if known.ended and time.monotonic() - known.ended > REPEAT_SECONDS:
            _submissions.pop(key, None)
    if "form_id" not in request.form:
        return _Submission()
    key = hash((request.full_path, *request.form.items(multi=True)))
    return _submissions.setdefault(key, _Submission())


def go_on(default: str = "/") -> Response:
    """Redirect to the page that the form or the address names as `next`."""
    wanted = request.values.get("next", "")
    return redirect(wanted if _OWN_PATH.fullmatch(wanted) else default, 303)


def same_page(**changes: object) -> str:
    """Return the address of this page with other arguments; None drops one."""
    arguments = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
    return f"{request.path}?{urlencode(arguments)}"


def for_chosen(act: Callable[[str], T]) -> list[T]:
    """Act on the row whose button was pressed, or on all ticked rows, going on past a failure."""
    ids = request.args.getlist("id") or request.form.getlist("id")
    if not ids:
        raise SpamdError("nothing was selected; tick one or more messages")
    results, problems = [], []
    for id in dict.fromkeys(ids):
        try:
            results.append(act(id))
        except DatabaseError:  # each of the others would wait for it in vain
            raise
        except (SpamdError, OSError) as problem:
            problems.append(describe(problem))
    complain(problems)
    return results


def complain(problems: Sequence[str]) -> None:
    """Show the first problem and count the rest: notices travel in a small cookie."""
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        flash(f"{problems[0][:400]}{more}", "problem")
