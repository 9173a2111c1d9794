"""The one way from a message to its verdicts. Every protocol and command takes it.

1. `analyse` reads and scores the message, and has each source of evidence examine it.
2. `gather` awaits the lookups that could change a verdict, up to a deadline.
3. `precedence.decide` turns the evidence into a decision for each group of recipients.

A worker calls the steps itself, so that it can time the first and serve other mail during the
second. Commands call `screen`.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, Self

from msgspec.structs import replace

from spamd.bayes.bayes_rule import odds
from spamd.bayes.scoring import Clue, Score, clues, score_all
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.tokens import Tokens
from spamd.filtering import precedence
from spamd.filtering.decision import Lacking, Screening
from spamd.filtering.envelope import Envelope, user_of
from spamd.filtering.evidence import Finding, Mail
from spamd.filtering.policy import Policies
from spamd.filtering.precedence import Evidence, Recipient, decide, worth_asking
from spamd.filtering.published import Published
from spamd.filtering.relays import behind_relays
from spamd.logs import log
from spamd.mail.extract import Extract
from spamd.mail.pdf import PdfReader, read_pdfs
from spamd.mail.reading import read_mail
from spamd.settings.schema import Settings


class Explanation(NamedTuple):
    """What made a score."""

    clues: list[Clue]
    odds: tuple[float, float] | None = None
    """For the classic methods: the prior odds and the likelihood ratio."""


class Pipeline:
    def __init__(self, settings: Settings, published: Published) -> None:
        self.settings, self.published = settings, published
        self.tokenizer = Tokenizer(settings.scorer)
        self._sources = [source(settings, published) for source in precedence.SOURCES]
        self._policies = Policies(settings)
        self._recipient = lru_cache(maxsize=1024)(self._look_up)

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """A pipeline on the model as it is published now."""
        published = Published(settings)
        published.refresh()
        return cls(settings, published)

    def screen(self, raw: bytes, envelope: Envelope) -> Screening:
        """Analyse, gather and decide, for a caller that has no event loop."""
        return self.conclude(self.analyse(raw, envelope))

    def conclude(self, evidence: Evidence) -> Screening:
        """The last two steps, for a caller that has no event loop."""
        if worth_asking(evidence):
            import asyncio  # most commands never need it

            evidence = asyncio.run(self.gather(evidence))
        return decide(evidence)

    def read(self, raw: bytes, envelope: Envelope, pdfs: PdfReader = read_pdfs) -> Mail:
        return self.mail(raw, read_mail(raw, self.settings.trust.authserv_id, pdfs), envelope)

    def mail(self, raw: bytes, extract: Extract, envelope: Envelope) -> Mail:
        """Bundle a message that has been read with its envelope, as the sources need it."""
        users = {address: self._recipient(address).user or "" for address in envelope.recipients}
        envelope = behind_relays(envelope, raw, self.settings.trust.relays)
        return Mail(raw, extract, envelope, users, self.settings)

    def analyse(self, raw: bytes, envelope: Envelope, pdfs: PdfReader = read_pdfs) -> Evidence:
        return self.analyse_all([self.read(raw, envelope, pdfs)])[0]

    def analyse_all(
        self, mails: Sequence[Mail], tokens: Sequence[Tokens] | None = None
    ) -> list[Evidence]:
        """Takes up to `tokenizer.AT_ONCE` messages, with their tokens if the caller has them."""
        model = self.published.model_for(self.tokenizer.fingerprint)
        if model is None:
            return [replace(self._examined(mail), extract=mail.extract) for mail in mails]
        scorer = self.settings.scorer
        lacking = Lacking.of(model.summary.spam, model.summary.ham, scorer.minimum_lessons)
        tokens = tokens or self.tokenizer.tokenize_all([mail.extract for mail in mails])
        scores = score_all(model, tokens, scorer)
        return [
            replace(
                self._examined(mail),
                extract=mail.extract,
                score=score,
                lacking=lacking,
                personal=self._personal(mail, own, score, lacking),
            )
            for mail, own, score in zip(mails, tokens, scores, strict=True)
        ]

    def unscored(self, envelope: Envelope) -> Evidence:
        """Find the evidence on a message that cannot be read: the rules on its envelope."""
        return self._examined(self.mail(b"", Extract(), envelope))

    async def gather(self, evidence: Evidence) -> Evidence:
        """The evidence with its lookups answered, as far as they matter and time allows."""
        # One answer can make another matter: a listed link calls for the sender's allow entry.
        if not (wanted := worth_asking(evidence)):
            return evidence
        import asyncio

        findings = list(evidence.findings)
        evidence = replace(evidence, findings=findings)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.limits.lookup_seconds):
                while wanted:
                    await asyncio.gather(*(_settle(finding, findings) for finding in wanted))
                    wanted = worth_asking(evidence)
        return evidence

    def explain(self, screening: Screening, most: int) -> Explanation:
        """The `most` tokens that moved the site's score furthest."""
        model = self.published.model_for(self.tokenizer.fingerprint)
        if not (model and screening.extract and screening.score):
            return Explanation([])
        found = clues(self.tokenizer, screening.extract, screening.score.strongest(most))
        if self.settings.scorer.method == "adaptive":
            return Explanation(found)
        tokens = self.tokenizer.tokenize(screening.extract)
        return Explanation(found, odds(model, tokens, self.settings.scorer))

    def _examined(self, mail: Mail) -> Evidence:
        recipients = [*map(self._recipient, mail.envelope.recipients)]
        actions = self.settings.policy.rules
        findings = [
            finding
            for source in self._sources
            for finding in source.examine(mail)
            if actions.get(finding.reason.name) != "ignore"
        ]
        return Evidence(recipients or [Recipient(None, None, self._policies.site)], findings)

    def _personal(
        self, mail: Mail, tokens: Tokens, site: Score, lacking: Lacking
    ) -> dict[str, float]:
        """Score for each user who has a layer. Holds one at a time: there may be thousands."""
        if not lacking.is_trained:  # its score means nothing yet, so a user's lessons speak alone
            site = replace(site, log_odds=0.0)
        return {
            user: own.probability
            for user in set(mail.users.values())
            if (layer := self.published.layers.get(user))
            and (own := layer.adjust(tokens, site)) is not site
        }

    def _look_up(self, address: str) -> Recipient:
        user = user_of(address, self.settings.users)
        return Recipient(address, user, self._policies.of(address, user))


async def _settle(finding: Finding, findings: list[Finding]) -> None:
    """Await a finding's lookup, and then confirm it in `findings` or take it out."""
    try:
        holds = not finding.lookup or await finding.lookup()
    except Exception as error:
        log.error("lookup_failed", rule=finding.reason.name, exception=error)
        holds = False
    place = findings.index(finding)
    findings[place : place + 1] = [replace(finding, lookup=None)] if holds else []
