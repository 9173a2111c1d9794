"""`spamd check` and `spamd tokens`: score messages as the daemon would, and say why."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import click

from spamd.bayes.bayes_rule import odds
from spamd.bayes.scoring import Clue, clues
from spamd.bayes.tokenizer import AT_ONCE, Tokenizer
from spamd.cli.options import PATH, command, flag, json_option, user_option, with_settings
from spamd.cli.output import say, say_json, say_table, warn
from spamd.cli.reading import Reading
from spamd.errors import SpamdError
from spamd.filtering.decision import Decision, Screening, Verdict
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.mail.reading import read_mail
from spamd.mailboxes.walk import Found, Skipped, read_messages
from spamd.operations.scoring import open_pipeline
from spamd.settings.schema import Settings

CLUES = 15
FOUND_SPAM = 3  # apart from 1 and 2, which mean that the command failed


class Reasons(NamedTuple):
    clues: list[Clue]
    odds: tuple[float, float] | None  # for the classic methods: prior odds and likelihood ratio


@command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@flag("--explain", help="show the strongest words")
@flag("--exit-code", help="exit 3 if any message is spam")
@user_option(help="give this recipient's verdict")
@json_option
@with_settings
def check(
    settings: Settings,
    paths: tuple[str, ...],
    explain: bool,
    exit_code: bool,
    user: str | None,
    as_json: bool,
) -> int:
    """A PATH is a message, a folder, a Maildir or an mbox. Without one, standard input is read."""
    messages = read_messages(paths or ["-"])
    pipeline = open_pipeline(settings)
    envelope = Envelope(recipients=[user] if user else [])
    report = _as_json if as_json else _as_text
    reading, verdicts = Reading(), set()
    for source, screening in _screened(pipeline, reading.messages(messages), envelope):
        decision = screening.single
        if decision.verdict is Verdict.UNTRAINED and decision.verdict not in verdicts:
            warn("untrained: learn {} more spam and {} more ham".format(*screening.lacking))
        verdicts.add(decision.verdict)
        report(source, decision, _reasons(pipeline, screening) if explain else None)
    code = reading.finish()
    return FOUND_SPAM if exit_code and Verdict.SPAM in verdicts else code


def _screened(
    pipeline: Pipeline, messages: Iterator[Found], envelope: Envelope
) -> Iterator[tuple[str, Screening]]:
    while some := [(found.source, pipeline.read(found.raw)) for found in islice(messages, AT_ONCE)]:
        sources, extracts = zip(*some, strict=True)
        yield from zip(sources, pipeline.screen_all(extracts, envelope), strict=True)


def _as_json(source: str, decision: Decision, reasons: Reasons | None) -> None:
    result = {"source": source, "probability": decision.probability, "verdict": decision.verdict}
    if decision.rule:
        result["rule"] = decision.rule
    if reasons:
        result["clues"] = [clue._asdict() for clue in reasons.clues]
        if reasons.odds:
            result["prior_odds"], result["likelihood_ratio"] = reasons.odds
    say_json(result)


def _as_text(source: str, decision: Decision, reasons: Reasons | None) -> None:
    rule = f"  ({decision.rule})" if decision.rule else ""
    say(f"{decision.verdict:<9} {decision.probability:.10f}  {source}{rule}")
    if reasons is None:
        return
    if reasons.odds:
        prior, ratio = reasons.odds
        say(f"  prior odds {prior:.4g} x likelihood ratio {ratio:.4g} = odds {prior * ratio:.4g}")
    rows = (
        (f"{c.weight:+.3f}", f"{math.exp(c.weight):.4g}", c.spam, c.ham, c.view, c.token)
        for c in reasons.clues
    )
    say_table(("weight", "odds x", "in spam", "in ham", "view", "token"), rows, indent="  ")
    say()


def _reasons(pipeline: Pipeline, screening: Screening) -> Reasons:
    tokenizer, scorer = pipeline.tokenizer, pipeline.settings.scorer
    model = pipeline.published.model_for(tokenizer.fingerprint)
    if not (model and screening.extract and screening.score):
        return Reasons([], None)
    strongest = clues(tokenizer, screening.extract, screening.score.strongest(CLUES))
    if scorer.method == "adaptive":
        return Reasons(strongest, None)
    return Reasons(strongest, odds(model, tokenizer.tokenize(screening.extract), scorer))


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
