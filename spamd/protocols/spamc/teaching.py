"""The TELL verb: who may teach, and what a request teaches. Blocks on the disk and on NSS."""

import grp
import os
import pwd
from contextlib import suppress

from spamd.learning.queue import Label, queue_lesson
from spamd.protocols.spamc.replies import OK, Reply
from spamd.protocols.spamc.request import Refusal, Request
from spamd.settings.schema import Settings

GROUP_PREFIX = "group:"


def tell(request: Request, teacher: str, settings: Settings) -> Reply:
    """Queue the lesson, and answer once it is on disk.

    The answer is never "already learned": only the learner knows, and nobody waits for it.
    """
    label = _label(request.fields)
    if not request.message.strip():
        raise Refusal(os.EX_DATAERR, "The message is empty")
    queue_lesson(settings, request.message, label, request.user, teacher)
    return [OK + (b"DidSet" if label else b"DidRemove") + b": local\r\n\r\n"]


def network_teacher(peer: str | None, settings: Settings) -> str:
    """Nothing proves who a spamc client is, so its lessons go under its address."""
    if not settings.spamc.allow_tell:
        raise Refusal(os.EX_UNAVAILABLE, "TELL is off; set spamc.allow_tell to true")
    return f"spamc@{peer}" if peer else "spamc"


def local_teacher(uid: int, claimed: str | None, settings: Settings) -> str:
    """The login of a local user who may teach. Virtual mail users often have only a number.

    Only those who could write to the ledger anyway may sign with another name.
    """
    names, login = {str(uid)}, str(uid)
    with suppress(KeyError):
        account = pwd.getpwuid(uid)
        login = account.pw_name
        names |= {login, *_groups(account)}
    if uid in (0, os.geteuid()):
        return claimed or login
    if names.isdisjoint(settings.local.teachers):
        raise Refusal(os.EX_NOPERM, f"user {login} may not teach; add it to local.teachers")
    if claimed not in (None, login):
        raise Refusal(os.EX_NOPERM, f"user {login} teaches under that name; leave out --teacher")
    return login


def _groups(account: pwd.struct_passwd) -> list[str]:
    names = []
    for gid in os.getgrouplist(account.pw_name, account.pw_gid):
        with suppress(KeyError):
            names.append(GROUP_PREFIX + grp.getgrgid(gid).gr_name)
    return names


def _label(fields: dict[str, str]) -> Label | None:
    """None forgets. `remote` asks for a report to outside services, which we never claim."""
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
