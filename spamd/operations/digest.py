"""Tell each user by mail what is newly held for them, with the link to their own page.

A journal in the state folder notes who has been told of what. A line is added only after its mail
has been accepted, so a fault may repeat one digest but loses none.
"""

import asyncio
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime, timedelta
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP, SMTPUTF8
from email.utils import formatdate, make_msgid
from functools import partial
from pathlib import Path
from typing import NamedTuple

from spamd.delivery.connection import Refused, RelayError, Reply
from spamd.delivery.next_hop import Dialect, NextHop
from spamd.delivery.quarantine import Held
from spamd.delivery.relay import Relay
from spamd.errors import SettingsError, SpamdError, describe
from spamd.files import locked, replacing
from spamd.filtering.envelope import user_of
from spamd.logs import log
from spamd.operations.links import LINK_DAYS, is_ours, link_for, own_address
from spamd.operations.quarantine import HeldMail
from spamd.processes import Job
from spamd.settings.schema import Settings
from spamd.text import counted, shortened

MOST_LISTED = 50
RETRY_SECONDS = 600

# A mail program would make a link of these, which then seems to come from the postmaster.
_LINK_START = re.compile(r"(?i):(?=//)|(?<=\bwww)\.|\.(?=[a-z]+/)")


class Digest(NamedTuple):
    user: str
    messages: int
    problem: str | None = None


class NotAccepted(SpamdError):
    """The next hop works, but refused this mail."""

    def __init__(self, hop: NextHop, reply: Reply) -> None:
        super().__init__(f"{hop} answered {reply}")
        self.is_permanent = reply.permanent


def send_digests(settings: Settings) -> Iterator[Digest]:
    """Mail one digest after another. Raises SpamdError once the next hop fails to answer."""
    if not settings.http.public_url:
        raise SettingsError("a digest links to the console; set http.public_url to its address")
    journal = _folder(settings) / "told"
    with locked(journal.with_suffix(".lock")):
        all_held = HeldMail(settings).all()
        told = _compact(journal, {held.id for held in all_held})
        for user, (address, labels) in _untold(settings, all_held, told).items():
            problem = None
            subject = f"Held as spam: {counted(len(labels), 'message')}"
            try:
                send_mail(
                    settings, address, subject, _text(settings, address, labels), labels[0].dialect
                )
            except NotAccepted as error:
                problem = str(error)
                if not error.is_permanent:
                    yield Digest(address, len(labels), problem)
                    continue
            with journal.open("ab") as file:
                file.write(_line(user, [held.id for held in labels]))
            yield Digest(address, len(labels), problem)


def is_due(settings: Settings, not_before: float) -> bool:
    """Say whether an hour of the schedule has come since the last whole round, or `not_before`."""
    if not (settings.http.public_url and settings.quarantine.digest_hours):
        return False
    with suppress(FileNotFoundError):
        not_before = (_folder(settings) / "done").stat().st_mtime
    hour = datetime.now().replace(minute=0, second=0, microsecond=0)
    while hour.hour not in settings.quarantine.digest_hours:
        hour -= timedelta(hours=1)
    # A round that seems to lie ahead was made under a wrong clock.
    return not hour.timestamp() <= not_before <= time.time() + 3600


def send_on_schedule(settings: Settings) -> list[Digest]:
    digests = list(send_digests(settings))
    with replacing(_folder(settings) / "done"):
        return digests


def send_mail(
    settings: Settings, to: str, subject: str, text: str, dialect: Dialect | None = None
) -> None:
    """Hand plain text to the next hop, past the filter. `to` must be from `own_address`."""
    local_part, _, domain = to.rpartition("@")
    labels = (
        n if n.isascii() else f"xn--{n.encode('punycode').decode()}" for n in domain.split(".")
    )
    domain = ".".join(labels)
    mail = EmailMessage(SMTPUTF8 if not local_part.isascii() else SMTP)
    mail["From"] = settings.quarantine.digest_from or f"Spam filter <postmaster@{domain}>"
    mail["To"] = Address(username=local_part, domain=domain)
    mail["Subject"] = subject
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = make_msgid(domain=domain)
    mail["Auto-Submitted"] = "auto-generated"  # RFC 3834: no vacation reply
    mail.set_content(text, cte="7bit" if text.isascii() else "quoted-printable")
    dialect = dialect or ("lmtp" if settings.lmtp.listen and not settings.smtp.listen else "smtp")
    sender = "MAIL FROM:<>" if local_part.isascii() else "MAIL FROM:<> SMTPUTF8"  # nothing bounces

    async def send() -> None:
        deadline = time.monotonic() + settings.limits.reply_seconds
        with closing(NextHop(settings, dialect)) as hop, closing(Relay(hop, sender, {})) as relay:
            try:
                [reply] = await relay.offer([f"RCPT TO:<{local_part}@{domain}>"], deadline)
                if reply.ok:
                    [reply] = await relay.send(relay.recipients, [mail.as_bytes()], deadline)
            except Refused as error:  # which says nothing of this one user
                raise SpamdError(f"{hop} answered {error.reply}") from None
            except RelayError as error:
                raise SpamdError(f"{hop} {error}") from None
            if not reply.ok:
                raise NotAccepted(hop, reply)

    asyncio.run(send())


def _untold(
    settings: Settings, all_held: list[Held], told: dict[str, set[str]]
) -> dict[str, tuple[str, list[Held]]]:
    """Return each user's address and the messages that are new to them, newest first."""
    new: dict[str, tuple[str, list[Held]]] = {}
    for held in all_held:
        spellings = {user_of(to, settings.users): to for to in held.recipients if not held.damage}
        for user, recipient in spellings.items():
            address = None if held.id in told[user] else own_address(recipient, settings)
            if address and is_ours(address, settings):
                new.setdefault(user, (address, []))[1].append(held)
    return {user: (address, labels[::-1]) for user, (address, labels) in new.items()}


def _text(settings: Settings, address: str, labels: Sequence[Held]) -> str:
    days = settings.quarantine.keep_days
    lines = [
        f"The spam filter has held back {counted(len(labels), 'new message')} for {address}.",
        f"To read or release any, open your own page. The link works for {LINK_DAYS} days;",
        "do not pass it on.",
        "",
        link_for(settings, address),
        "",
        f"If you do nothing, held mail is deleted after {days:g} days." if days else "",
    ]
    for held in labels[:MOST_LISTED]:
        sender = f"{held.author_name} <{held.author}>" if held.author else held.author_name
        lines += [
            "",
            f"{datetime.fromtimestamp(held.time):%Y-%m-%d %H:%M}",
            f"  From:    {_inert(sender.strip() or held.sender or 'nobody')}",
            f"  Subject: {_inert(held.subject)}",
        ]
    if len(labels) > MOST_LISTED:
        lines += ["", f"Your page has the other {len(labels) - MOST_LISTED:,}."]
    return "\n".join(lines) + "\n"


def _inert(text: str) -> str:
    return _LINK_START.sub(r"[\g<0>]", shortened(text, 160))


def _compact(journal: Path, still_held: set[str]) -> dict[str, set[str]]:
    """Read which messages each user has been told of, and drop those that are gone."""
    told: dict[str, set[str]] = defaultdict(set)
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        with suppress(ValueError):  # a crash can tear the last line
            user, ids = json.loads(line)
            told[user] |= still_held.intersection(ids)
    with replacing(journal) as file:
        file.writelines(_line(user, list(ids)) for user, ids in told.items() if ids)
    return told


def _line(user: str, ids: list[str]) -> bytes:
    return json.dumps([user, ids]).encode() + b"\n"


def _folder(settings: Settings) -> Path:
    return settings.state_dir / "digest"


class DigestSchedule:
    """Mails the digests when they are due, in a child, since the next hop may take its time."""

    def __init__(self) -> None:
        self._started_at, self._retry_at = time.time(), 0.0
        self._job: Job[list[Digest]] | None = None

    def step(self, settings: Settings) -> None:
        try:
            if self._job and self._job.is_done():
                job, self._job = self._job, None
                self._report(job.result())
            may_start = not self._job and time.monotonic() >= self._retry_at
            if may_start and is_due(settings, self._started_at):
                self._job = Job(partial(send_on_schedule, settings))
        except Exception as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            log.error("digest_failed", problem=describe(error))

    def _report(self, digests: list[Digest]) -> None:
        for refused in (one for one in digests if one.problem):
            log.warning("digest_failed", user=refused.user, problem=refused.problem)
        log.info("digests_sent", users=sum(not one.problem for one in digests))
