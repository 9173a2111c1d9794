"""The TELL verb: who may teach, and what a request teaches. Blocks on the disk and on NSS."""

import os

from spamd.learning import maildrop
from spamd.learning.queue import queue_lessons
from spamd.protocols.spamc.replies import OK, Reply
from spamd.protocols.spamc.request import Refusal, Request
from spamd.settings.schema import Settings

Who = tuple[str | None, str]  # the user whom a lesson is for, and its teacher


def tell(request: Request, who: Who, settings: Settings) -> Reply:
    """Queue the lesson, and answer once it is on disk.

    The answer is never "already learned": only the learner knows, and nobody waits for it.
    """
    label = _label(request.fields)
    if not request.message.strip():
        raise Refusal(os.EX_DATAERR, "The message is empty")
    queue_lessons(settings, [request.message], label, *who)
    return [OK + (b"DidSet" if label else b"DidRemove") + b": local\r\n\r\n"]


def network_teacher(peer: str | None, user: str | None, settings: Settings) -> Who:
    """Nothing proves who a spamc client is, so its lessons go under its address."""
    if not settings.spamc.allow_tell:
        raise Refusal(os.EX_UNAVAILABLE, "TELL is off; set spamc.allow_tell to true")
    return user, f"spamc@{peer}" if peer else "spamc"


def local_teacher(uid: int, request: Request, settings: Settings) -> Who:
    try:
        return maildrop.authorise(uid, request.user, request.fields.get("teacher"), settings)
    except maildrop.NotATeacher as error:
        raise Refusal(os.EX_NOPERM, str(error)) from None


def _label(fields: dict[str, str]) -> maildrop.Label | None:
    """Read the label, or None to forget. We ignore `remote`, a report to outside services."""
    sets, removes = ("local" in fields.get(name, "").lower() for name in ("set", "remove"))
    if sets == removes:
        raise Refusal(os.EX_USAGE, "TELL needs either Set: local or Remove: local")
    if removes:
        return None
    match fields.get("message-class", "").lower():
        case "spam":
            return "spam"
        case "ham":
            return "ham"
    raise Refusal(os.EX_USAGE, "Set needs Message-class: spam or ham")
