"""`spamd tokens`: show a message as the scorer sees it."""

from argparse import Namespace
from itertools import islice

from spamd.bayes.tokenizer import Tokenizer
from spamd.cli.output import say, say_json
from spamd.errors import SpamdError
from spamd.mail.reading import read_mail
from spamd.mailboxes.walk import Skipped, read_messages
from spamd.settings.schema import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    found = list(islice(read_messages([arguments.path]), 2))
    if len(found) != 1:
        raise SpamdError(f"{arguments.path} does not hold exactly one message; name a single one")
    if isinstance(message := found[0], Skipped):
        remedy = f"; {message.remedy}" if message.remedy else ""
        raise SpamdError(f"{message.source}: {message.reason}{remedy}")
    extract = read_mail(message.raw, settings.trust.authserv_id)
    for token in Tokenizer(settings.scorer).spell(extract):
        if arguments.json:
            say_json({"view": token.view, "token": token.text})
        else:
            say(f"{token.view:<6}  {token.text}")
