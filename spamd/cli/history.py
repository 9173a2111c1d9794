"""`spamd history`: search past verdicts, see their reasons, correct them, and compare filters."""

from datetime import datetime
from itertools import islice

import click
from msgspec.structs import asdict

from spamd.cli.lessons import login, summary
from spamd.cli.options import (
    command,
    date_option,
    flag,
    json_option,
    limit_option,
    several,
    user_option,
    with_settings,
)
from spamd.cli.output import say, say_json, say_table, warn
from spamd.errors import SpamdError
from spamd.filtering.decision import Action, Verdict
from spamd.filtering.precedence import parse_reason
from spamd.history.recorder import Event, clipped
from spamd.history.search import Entry, History, Kept, Query, moment_of
from spamd.history.totals import Comparison, comparison
from spamd.learning.lesson import Lesson
from spamd.learning.teacher import Teacher
from spamd.settings.schema import Settings
from spamd.store.database import Database, open_database
from spamd.text import shortened

VERDICTS = ("ham", "unsure", "spam", "untrained", "unscored")


@command("history")
@click.argument("term", nargs=-1)
@click.option("--address", metavar="ADDRESS", help="mail from or to this address")
@click.option("--queue-id", metavar="ID", help="mail with this Postfix queue id")
@click.option("--verdict", type=click.Choice(VERDICTS), help="mail with this verdict")
@date_option("--since", help="from this time on")
@date_option("--before", help="before this time")
@flag("--corrected", help="verdicts that a lesson reversed")
@flag("--deferred", help="attempts that were deferred or refused")
@flag("--compare", help="shadow mode: where the other filter disagreed, and how often")
@limit_option
@flag("--explain", help="show the deciding words")
@several("--mark-spam", metavar="ID...", help="learn these messages as spam")
@several("--mark-ham", metavar="ID...", help="learn these messages as ham")
@user_option(help="with --mark-spam or --mark-ham: teach this user's filter")
@json_option
@with_settings
def search_or_correct(
    settings: Settings,
    term: tuple[str, ...],
    address: str | None,
    queue_id: str | None,
    verdict: str | None,
    since: float | None,
    before: float | None,
    corrected: bool,
    deferred: bool,
    compare: bool,
    limit: int,
    explain: bool,
    mark_spam: tuple[str, ...],
    mark_ham: tuple[str, ...],
    user: str | None,
    as_json: bool,
) -> None:
    """TERM is an id, a queue id or a Message-ID, or addresses and words of subject or sender."""
    with open_database(settings) as database:
        if mark_spam or mark_ham:
            _correct(settings, database, mark_spam, mark_ham, user, as_json)
            return
        if user:
            raise SpamdError("--user says whom to teach; to search for a user, use --address")
        history = History(settings, database)
        query = Query(
            queue_id=queue_id and clipped(queue_id),
            mailboxes=(history.mailbox_of(address),) if address else (),
            verdict=verdict,
            disputed=compare,
            corrected=corrected,
            deferred=deferred,
            since=moment_of(since or 0),
        )
        if before is not None:
            query = query._replace(before=moment_of(before))
        query = history.narrowed(query, " ".join(term))
        if compare:
            _report(comparison(database, query.since, query.before), as_json)
        if not (_search(history, query, limit, explain, as_json) or compare):
            why = "" if settings.history.keep_days else "; it is off, as history.keep_days is 0"
            warn(f"found nothing in the history of {database.name}{why}")


def _search(history: History, query: Query, limit: int, explain: bool, as_json: bool) -> bool:
    """Print the matches, and return whether there were any."""
    found = history.search(query)
    entries = list(islice(found, limit))
    explains = explain or query.id
    if as_json or explains:
        for entry in entries:
            kept = history.kept(entry) if explains else None
            (_as_json if as_json else _in_full)(entry, kept)
    elif entries:
        _as_table(entries, query.disputed)
    if next(found, None):
        warn(f"these are the newest {len(entries):,}; --limit shows more")
    return bool(entries)


def _as_json(entry: Entry, kept: Kept | None) -> None:
    record = {"id": entry.id, "time": _time(entry).isoformat(timespec="seconds"), **asdict(entry)}
    for internal in ("moment", "likeness", "identity", "extract", "strongest"):
        del record[internal]
    record["events"] = [_event_record(event) for event in entry.events]
    record["sender"] = entry.sender or entry.author  # spamc and the pipe filter have no envelope
    say_json(record | {"clues": [clue._asdict() for clue in kept.clues]} if kept else record)


def _event_record(event: Event) -> dict[str, object]:
    when = _time(event).isoformat(timespec="seconds")
    return {"time": when, "what": event.what, "recipient": event.recipient or None, "by": event.by}


def _as_table(entries: list[Entry], with_other: bool) -> None:
    heading = (
        "time",
        "id",
        "verdict",
        "action",
        "probability",
        *["other"] * with_other,
        "from",
        "to",
    )
    rows = (
        (
            f"{_time(entry):%Y-%m-%d %H:%M:%S}",
            entry.id,
            entry.verdict,
            entry.action,
            f"{entry.probability:.10f}",
            *[entry.other_verdict] * with_other,
            shortened(entry.author or entry.sender, 32),
            shortened(", ".join(entry.recipients[:20]), 28),
            shortened(entry.subject, 60),
        )
        for entry in entries
    )
    say_table((*heading, "subject"), rows)


def _in_full(entry: Entry, kept: Kept | None) -> None:
    facts = {
        "id": entry.id,
        "time": f"{_time(entry):%Y-%m-%d %H:%M:%S %Z}",
        "verdict": f"{entry.verdict}, probability {entry.probability:.10f}, {entry.action}",
        "cause": entry.cause,
        "rule": entry.rule,
        "reasons": ", ".join(entry.reasons) if entry.reasons != [entry.rule] else None,
        "other filter": entry.other_field or entry.other_verdict,
        "taught as": ", ".join(_labels(entry)),
        "subject": entry.subject,
        "from": f"{entry.author_name} <{entry.author}>" if entry.author_name else entry.author,
        "message id": entry.message_id,
        "sender": entry.sender,
        "recipients": ", ".join(entry.recipients),
        "client": entry.client,
        "queue id": entry.queue_id,
    }
    for name, value in facts.items():
        if value:
            say(f"{name + ':':<14}{value}")
    for event in entry.events:
        when, by = f"{_time(event):%Y-%m-%d %H:%M:%S}", f", by {event.by}" if event.by else ""
        say(f"{event.what + ':':<14}{when}, for {event.recipient or 'all'}{by}")
    if not (kept or entry.cause):
        say("Its text was not kept (see history.keep_text), so neither were its deciding words.")
    elif kept and kept.clues:
        rows = ((f"{c.weight:+.3f}", c.spam, c.ham, c.view, c.token) for c in kept.clues)
        say_table(("weight", "in spam", "in ham", "view", "token"), rows, indent="  ")
    say()


def _labels(entry: Entry) -> list[str]:
    site = {} if entry.taught_spam is None else {"the site": entry.taught_spam}
    labels = site | entry.user_labels
    return [f"{'spam' if is_spam else 'ham'} for {whom}" for whom, is_spam in labels.items()]


def _report(comparison: Comparison, as_json: bool) -> None:
    if as_json:
        say_json({"compared": comparison.compared, **comparison._asdict()})
        return
    if not comparison.compared:
        warn("nothing to compare: that takes policy.shadow, a trained filter and some mail")
        return
    say(f"The filters disagree on {comparison.disputed:,} of {comparison.compared:,} messages.")
    rows = [
        ("spamd: spam", f"{comparison.both_spam:,}", f"{comparison.only_ours:,}"),
        ("spamd: not spam", f"{comparison.only_theirs:,}", f"{comparison.neither:,}"),
    ]
    say_table(("", "other: spam", "other: not spam"), rows, indent="  ")
    if comparison.silent:
        say(f"{comparison.silent:,} had no field of another filter, and count as passed by it.")
    say()


def _correct(
    settings: Settings,
    database: Database,
    mark_spam: tuple[str, ...],
    mark_ham: tuple[str, ...],
    user: str | None,
    as_json: bool,
) -> None:
    if both := set(mark_spam) & set(mark_ham):
        raise SpamdError(f"{min(both)} is marked as both spam and ham; choose one")
    history = History(settings, database)
    lessons = []
    for entry_id in (*mark_spam, *mark_ham):
        identity, extract = history.taught_text(entry_id)
        lessons.append(Lesson(identity, entry_id in mark_spam, extract))
    taught = Teacher(settings, database).teach(lessons, teacher=login(), user=user)
    if as_json:
        say_json({key: getattr(taught, key) for key in ("learned", "relabelled", "known", "batch")})
    else:
        say(summary(taught, 0))
        for entry in map(history.entry, (*mark_spam, *mark_ham)):
            _advise(entry, is_spam=entry.id in mark_spam)


def _advise(entry: Entry, *, is_spam: bool) -> None:
    """Say what a lesson does not do."""
    if not is_spam and entry.action == Action.QUARANTINED:
        say(f"{entry.id} is still held; to deliver it: spamd quarantine release {entry.id}")
    verdict = parse_reason(entry.rule).rule.verdict if entry.rule else None
    if verdict and (verdict is Verdict.SPAM) != is_spam:
        say(f"The rule {entry.rule} decided {entry.id}, and will go on deciding such mail.")


def _time(entry: Entry | Event) -> datetime:
    return datetime.fromtimestamp(entry.time).astimezone()
