"""`spamd check`: score messages through the pipeline that serves, and say why."""

import math
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from spamd.bayes.bayes_rule import odds
from spamd.bayes.scoring import Clue, clues
from spamd.bayes.tokenizer import AT_ONCE
from spamd.cli.output import say, say_json, say_table, warn
from spamd.cli.reading import Reading
from spamd.filtering.decision import Decision, Screening, Verdict
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.mailboxes.walk import Found, read_messages
from spamd.operations.scoring import open_pipeline
from spamd.settings.schema import Settings

CLUES = 15
FOUND_SPAM = 3  # apart from 1 and 2, which mean that the command failed


class Reasons(NamedTuple):
    clues: list[Clue]
    odds: tuple[float, float] | None  # for the classic methods: prior odds and likelihood ratio


def run(arguments: Namespace, settings: Settings) -> int:
    messages = read_messages(arguments.paths or ["-"])
    pipeline = open_pipeline(settings)
    envelope = Envelope(recipients=[arguments.user] if arguments.user else [])
    report = _as_json if arguments.json else _as_text
    reading, verdicts = Reading(), set()
    for source, screening in _screened(pipeline, reading.messages(messages), envelope):
        decision = screening.single
        if decision.verdict is Verdict.UNTRAINED and decision.verdict not in verdicts:
            warn("untrained: learn {} more spam and {} more ham".format(*screening.lacking))
        verdicts.add(decision.verdict)
        report(source, decision, _reasons(pipeline, screening) if arguments.explain else None)
    code = reading.finish()
    return FOUND_SPAM if arguments.exit_code and Verdict.SPAM in verdicts else code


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
