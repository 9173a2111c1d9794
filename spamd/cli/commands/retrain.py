"""`spamd retrain`: expire old lessons, and rebuild the model from the rest."""

from argparse import Namespace

from spamd.cli.output import say, say_json
from spamd.learning.teacher import Teacher
from spamd.learning.trainer import Trainer
from spamd.settings.schema import Settings
from spamd.store.database import open_database
from spamd.text import counted


def run(arguments: Namespace, settings: Settings) -> None:
    with open_database(settings) as database:
        teacher, trainer = Teacher(settings, database), Trainer(settings, database)
        damaged = teacher.forget_damaged() if arguments.forget_damaged else 0
        expired = trainer.expire()
        trainer.publish(trainer.rebuild(always=True))
        spam, ham, tokens, *_ = teacher.status()
    if arguments.json:
        results = {"spam": spam, "ham": ham, "tokens": tokens, "expired": expired}
        say_json(results | {"damaged": damaged})
        return
    if arguments.forget_damaged:
        say(f"Forgot {counted(damaged, 'damaged message')}.")
    say(f"Rebuilt from {spam:,} spam and {ham:,} ham; {counted(expired, 'lesson')} expired.")
