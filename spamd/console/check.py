"""Try the filter on a pasted or uploaded message, read as `spamd check` would read it."""

import re
from contextlib import suppress
from io import BufferedReader, BytesIO

import webencodings
from flask import Blueprint, render_template, request

from spamd.console.backend import backend
from spamd.console.forms import tell
from spamd.errors import SpamdError
from spamd.filtering.envelope import Envelope
from spamd.history.recorder import CLUES
from spamd.mailboxes.walk import Skipped, read_stream

_PART_START = re.compile(r"^(?=Content-Type:)", re.IGNORECASE | re.MULTILINE)
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE | re.ASCII)

pages = Blueprint("check", __name__)


@pages.route("/check", methods=["GET", "POST"])
def check() -> str:
    if request.method != "POST":
        return render_template("check.html")
    user = request.form.get("user", "").strip()
    raw, has_more = message_in_form()
    if has_more:
        tell("this is the first of several messages; `spamd check` judges them all")
    pipeline = backend().pipeline()
    screening = pipeline.screen(raw, Envelope(recipients=[user] if user else []))
    clues = pipeline.explain(screening, CLUES).clues
    return render_template(
        "checked.html", decision=screening.single, extract=screening.extract, clues=clues
    )


def message_in_form() -> tuple[bytes, bool]:
    """Return the first message that was pasted or uploaded, and whether more follow it."""
    text, upload = request.form.get("text", "").lstrip(), request.files.get("file")
    if text and upload:
        raise SpamdError("there is both a pasted message and a file; give one of them")
    if upload:
        source, data = upload.filename or "the file", upload.read()
    elif text:
        source, data = "the text", b"".join(map(_as_sent, _PART_START.split(text)))
    else:
        raise SpamdError("there is no message; paste one or choose a file")

    messages = read_stream(source, BufferedReader(BytesIO(data)), size=len(data))
    first = next(messages, Skipped(source, "empty"))
    if isinstance(first, Skipped):
        remedy = f"; {first.remedy}" if first.remedy else ""
        raise SpamdError(f"cannot read {source}: {first.reason}{remedy}")
    return first.raw, any(messages)


def _as_sent(part: str) -> bytes:
    """Turn a pasted part back into the charset that it declares, in which it will be read."""
    declared = _CHARSET.search(part)
    if declared and not part.isascii():
        with suppress(LookupError, UnicodeError):
            return bytes(webencodings.encode(part, declared[1]))
    return part.encode()
