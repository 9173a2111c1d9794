"""`spamd check` and `spamd tokens`: score messages as the daemon would, and say why."""

import math
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import islice

import click

from spamd.bayes.tokenizer import AT_ONCE, Tokenizer
from spamd.cli.options import PATH, command, flag, json_option, user_option, with_settings
from spamd.cli.output import say, say_json, say_table, warn
from spamd.cli.reading import Reading
from spamd.errors import SpamdError, describe
from spamd.filtering.decision import Decision, Verdict
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Explanation, Pipeline
from spamd.filtering.precedence import Evidence
from spamd.mail.reading import read_mail
from spamd.mailboxes.walk import Found, Skipped, read_messages
from spamd.operations.scoring import open_pipeline
from spamd.settings.schema import Settings

CLUES = 15
BATCH_BYTES = 1024 * 1024  # so that a folder of large messages is not held in memory
FOUND_SPAM = 3  # apart from 1 and 2, which mean that the command failed


@command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@flag("--explain", help="show the strongest words")
@flag("--exit-code", help="exit 3 if any message is spam")
@user_option(help="give this recipient's verdict")
@click.option("--sender", metavar="ADDRESS", default="", help="judge with this envelope sender")
@click.option("--client", metavar="IP", type=ip_address, help="judge as if this client sent it")
@json_option
@with_settings
def check(
    settings: Settings,
    paths: tuple[str, ...],
    explain: bool,
    exit_code: bool,
    user: str | None,
    sender: str,
    client: IPv4Address | IPv6Address | None,
    as_json: bool,
) -> int:
    """A PATH is a message, a folder, a Maildir or an mbox. Without one, standard input is read."""
    messages = read_messages(paths or ["-"])
    pipeline = open_pipeline(settings)
    envelope = Envelope(sender.strip("<>"), [user] if user else [], str(client) if client else None)
    report = _as_json if as_json else _as_text
    reading, verdicts = Reading(), set()
    for some in _batches(reading.messages(messages)):
        for source, evidence in _analysed(pipeline, some, envelope, reading):
            screening = pipeline.conclude(evidence)
            decision = screening.single
            if decision.verdict is Verdict.UNTRAINED and decision.verdict not in verdicts:
                warn("untrained: learn {} more spam and {} more ham".format(*screening.lacking))
            verdicts.add(decision.verdict)
            report(source, decision, pipeline.explain(screening, CLUES) if explain else None)
    code = reading.finish()
    return FOUND_SPAM if exit_code and Verdict.SPAM in verdicts else code


def _batches(messages: Iterable[Found]) -> Iterator[list[Found]]:
    some: list[Found] = []
    size = 0
    for found in messages:
        some.append(found)
        size += len(found.raw)
        if len(some) == AT_ONCE or size > BATCH_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


def _analysed(
    pipeline: Pipeline, some: list[Found], envelope: Envelope, reading: Reading
) -> list[tuple[str, Evidence]]:
    """A message that breaks analysis is named and skipped, and spares the others."""
    try:
        evidence = pipeline.analyse_all([pipeline.read(found.raw, envelope) for found in some])
    except Exception as error:
        if len(some) > 1:
            return [done for one in some for done in _analysed(pipeline, [one], envelope, reading)]
        warn(f"skipped {some[0].source}: it cannot be analysed ({describe(error)})")
        reading.found -= 1
        return []
    return [(found.source, each) for found, each in zip(some, evidence, strict=True)]


def _as_json(source: str, decision: Decision, explanation: Explanation | None) -> None:
    result: dict[str, object] = {
        "source": source,
        "probability": decision.probability,
        "verdict": decision.verdict,
        "rule": str(decision.rule) if decision.rule else None,
        "reasons": [*map(str, decision.reasons)],
    }
    if explanation:
        result["clues"] = [clue._asdict() for clue in explanation.clues]
        if explanation.odds:
            result["prior_odds"], result["likelihood_ratio"] = explanation.odds
    say_json(result)


def _as_text(source: str, decision: Decision, explanation: Explanation | None) -> None:
    reasons = f"  ({', '.join(map(str, decision.reasons))})" if decision.reasons else ""
    say(f"{decision.verdict:<9} {decision.probability:.10f}  {source}{reasons}")
    if explanation is None:
        return
    for reason in decision.reasons:
        say(f"  {reason}: {reason.rule.meaning}")
    if explanation.odds:
        prior, ratio = explanation.odds
        say(f"  prior odds {prior:.4g} x likelihood ratio {ratio:.4g} = odds {prior * ratio:.4g}")
    rows = (
        (f"{c.weight:+.3f}", f"{math.exp(c.weight):.4g}", c.spam, c.ham, c.view, c.token)
        for c in explanation.clues
    )
    say_table(("weight", "odds x", "in spam", "in ham", "view", "token"), rows, indent="  ")
    say()


@command()
@click.argument("path", type=PATH, default="-")
@json_option
@with_settings
def tokens(settings: Settings, path: str, as_json: bool) -> None:
    found = list(islice(read_messages([path]), 2))
    if len(found) != 1:
        raise SpamdError(f"{path} does not hold exactly one message; name a single one")
    if isinstance(message := found[0], Skipped):
        remedy = f"; {message.remedy}" if message.remedy else ""
        raise SpamdError(f"{message.source}: {message.reason}{remedy}")
    extract = read_mail(message.raw, settings.trust.authserv_id)
    for token in Tokenizer(settings.scorer).spell(extract):
        if as_json:
            say_json({"view": token.view, "token": token.text})
        else:
            say(f"{token.view:<6}  {token.text}")
