"""Carry out a form's action exactly once, and lead on to a page that says what came of it."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar
from urllib.parse import urlencode

from flask import flash, g, redirect, request, session
from werkzeug import Response

from spamd.errors import SpamdError, describe
from spamd.logs import log
from spamd.store.database import DatabaseError

PAGE_SIZE = 50
MOST_CHOSEN = 10 * PAGE_SIZE
NOTICE_CHARS = 400
REPEAT_SECONDS = 10  # for how long a form that comes again is taken for a double click

P = ParamSpec("P")
T = TypeVar("T")

# Browsers read `//host` and `/\host` as another site.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f\\]*")


class Offer(NamedTuple):
    """A button in a notice, for what is likely to be wanted next."""

    label: str
    url: str
    ids: Sequence[str]


@dataclass
class _Submission:
    """A form that is being carried out, or just was."""

    running: threading.Lock = field(default_factory=threading.Lock)
    ended: float | None = None
    detour: str | None = None
    notices: dict[str, object] = field(default_factory=dict)


_submissions: dict[int, _Submission] = {}


def form_id() -> str:
    """Tell one showing of a form from the next, so that only a true repeat counts as one."""
    return secrets.token_hex(8)


def action(then: str) -> Callable[[Callable[P, str | None]], Callable[P, Response]]:
    """Make a view of a function that changes something.

    It leads on to the path that the function returns, or else to `next`, or else to `then`.
    After a double click the browser shows only the second answer. So the repeat waits for the
    first request, does nothing, and passes on the first one's notices.
    """

    def decorate(act: Callable[P, str | None]) -> Callable[P, Response]:
        @wraps(act)
        def view(*args: P.args, **kwargs: P.kwargs) -> Response:
            submission = _submission()
            with submission.running:
                if submission.ended is None:
                    try:
                        submission.detour = act(*args, **kwargs)
                    except (SpamdError, OSError) as problem:
                        complain([cause_of(problem)])
                    finally:
                        submission.ended, submission.notices = time.monotonic(), dict(session)
            session.update(submission.notices)
            return go_to(submission.detour) if submission.detour else go_on(then)

        return view

    return decorate


def _submission() -> _Submission:
    for key, known in list(_submissions.items()):
        if known.ended and time.monotonic() - known.ended > REPEAT_SECONDS:
            _submissions.pop(key, None)
    if "form_id" not in request.form:
        return _Submission()
    key = hash((request.url, *request.form.items(multi=True)))
    return _submissions.setdefault(key, _Submission())


def go_on(default: str = "/") -> Response:
    """Redirect to the page that the form or the address names as `next`."""
    return go_to(request.values.get("next", ""), default)


def go_to(path: str, default: str = "/") -> Response:
    """Redirect to one of our own pages. For a user, that lies below their link."""
    return redirect(request.script_root + (path if _OWN_PATH.fullmatch(path) else default), 303)


def here() -> str:
    """Return this page's path and arguments, as `next` takes them."""
    return request.full_path.rstrip("?")


def same_page(**changes: object) -> str:
    """Return the address of this page with other arguments; None drops one."""
    arguments = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
    return f"{request.script_root}{request.path}?{urlencode(arguments)}"


def chosen() -> list[str]:
    """Return the id of the row whose button was pressed, or else those of all ticked rows."""
    ids = request.args.getlist("id") or request.form.getlist("id")
    if not ids:
        raise SpamdError("nothing was selected; tick one or more messages")
    if len(ids) > MOST_CHOSEN:
        raise SpamdError(f"a form takes at most {MOST_CHOSEN} messages")
    return list(dict.fromkeys(ids))


def for_chosen(act: Callable[[str], T]) -> list[T]:
    """Act on each chosen row, going on past a failure."""
    results, problems = [], []
    for id in chosen():
        try:
            results.append(act(id))
        except DatabaseError:  # each of the others would wait for it in vain
            raise
        except (SpamdError, OSError) as problem:
            problems.append(cause_of(problem))
    complain(problems)
    return results


def tell(text: str, offer: Offer | None = None, kind: str = "done") -> None:
    """Put a notice on the next page. It travels in a cookie, which has room for little."""
    notice: Any = {"text": text[:NOTICE_CHARS], "offer": offer and offer._asdict()}
    flash(notice, kind)


def complain(problems: Sequence[str]) -> None:
    """Show the first problem, and count the rest."""
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        tell(f"{problems[0][: NOTICE_CHARS - 20]}{more}", kind="problem")


def cause_of(problem: Exception) -> str:
    """Describe a problem. Faults of the server go to the log, in place of a user's page."""
    if g.user and isinstance(problem, DatabaseError | OSError):
        log.error("console_failed", path=request.path, user=g.user, cause=describe(problem))
        return "the mail filter has a fault; try again later, or tell your postmaster"
    return describe(problem)
