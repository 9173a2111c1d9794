"""Put mail through a site's pipeline and into its history and quarantine, without a daemon."""

import time
from contextlib import closing

from spamd.delivery.quarantine import Held, Quarantine
from spamd.filtering.decision import Action
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.history.archivist import Archivist
from spamd.history.recorder import Heading, Recorder
from spamd.mail.reading import read_mail

SENDER, RECIPIENT = "bounces@example.net", "office@example.com"


def record(settings, *messages, recipients=(RECIPIENT,), sender=SENDER, action=None, **envelope):
    """Leave the verdicts in the spool, as a worker does. Returns their ids."""
    pipeline, recorder, ids = Pipeline.open(settings), Recorder(settings), []
    envelope = Envelope(sender, recipients, **envelope)
    for raw in messages:
        screening = pipeline.screen(raw, envelope)
        for decision in screening.decisions:
            usual = Action.TAGGED if decision.is_spam else Action.DELIVERED
            recorder.add("smtp", raw, envelope, screening, decision, action or usual)
            ids.append(decision.id)
    recorder.flush()
    return ids


def archive(settings):
    """Do all that the learner's process would do for the history."""
    with closing(Archivist(settings)) as archivist:
        for _ in range(2):  # lessons are looked at one round late
            while archivist.round():
                pass


def remember(settings, *messages, **envelope):
    ids = record(settings, *messages, **envelope)
    archive(settings)
    return ids


def hold(settings, raw, id, subject="Held", sender=SENDER, recipients=(RECIPIENT,)):
    rcpts = [f"RCPT TO:<{recipient}>" for recipient in recipients]
    mail = f"MAIL FROM:<{sender}>"
    held = Held(
        id,
        time.time(),
        0.9995,
        subject,
        len(raw),
        "smtp",
        mail,
        rcpts,
        {},
        *Heading.of(read_mail(raw))[1:],
    )
    Quarantine(settings).hold(held, raw)
