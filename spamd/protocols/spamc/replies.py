"""The replies of SpamAssassin's spamd, to the letter: its clients read them with `sscanf`."""

import re

from spamd.filtering.decision import SPAM_POINTS, Decision, Screening
from spamd.filtering.marks import edits_for
from spamd.mail.editing import edit
from spamd.protocols.spamc.request import Request
from spamd.settings.schema import Settings
from spamd.text import printable

Reply = list[bytes | memoryview]

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
_END_OF_HEADER = re.compile(rb"\r\n\r\n|\n\n")


def error_line(code: int, text: str) -> bytes:
    """No empty line may follow: `spamc -L` would take that for "already learned"."""
    return f"SPAMD/1.0 {code} {printable(text)}\r\n".encode()


def verdict_reply(request: Request, screening: Screening, settings: Settings) -> Reply:
    verb, decision = request.verb, screening.single
    # Clients act on the Spam field by themselves, which shadow mode must not make them do.
    is_spam, points = (
        (False, 0.0) if settings.policy.shadow else (decision.is_spam, decision.points)
    )
    word = ("No", "Yes")[is_spam] if verb == "REPORT_IFSPAM" else str(is_spam)
    spam = f"Spam: {word} ; {points:.1f} / {SPAM_POINTS:.1f}\r\n".encode()
    if verb == "CHECK":
        return [OK + spam + b"\r\n"]

    gives_message = verb in ("PROCESS", "HEADERS")
    body: Reply = []
    if gives_message:
        message = _header_of(request.message) if verb == "HEADERS" else request.message
        body += edit(message, edits_for(screening, decision, settings))
    elif verb == "SYMBOLS":
        body.append(_symbols(decision))
    elif verb == "REPORT" or is_spam:
        body.append(_report(decision))

    length = b"Content-length: %d\r\n" % sum(map(len, body))
    if request.version >= (1, 3):
        return [OK + length + spam + b"\r\n", *body]
    # Exim speaks version 1.2, and cannot read a report that has a length.
    return [OK + (length if gives_message else spam) + b"\r\n", *body]


def _header_of(message: bytes) -> bytes:
    """Cut a message after its first empty line, where spamc joins its own copy of the body."""
    end = _END_OF_HEADER.search(message)
    return message[: end.end()] if end else message


def _symbols(decision: Decision) -> bytes:
    names = [decision.verdict, *decision.rule_names]
    return ",".join(names).upper().replace("-", "_").encode()


def _report(decision: Decision) -> bytes:
    """Exim sites show this to the sender, so it names no clue and no entry of a list."""
    lines = [
        f"Verdict: {decision.verdict} ({decision.points:.1f} points, {SPAM_POINTS:.1f} required)",
        f"Probability: {decision.probability:.4f}",
        *(f"Rule: {name}" for name in decision.rule_names),
        f"Id: {decision.id}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()
