"""An attachment that runs when it is opened, or hides what it is, makes a message spam."""

from collections.abc import Iterable

from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.evidence import Finding, Mail, Source

PROGRAM = Rule("program", "it has a program attached", Verdict.SPAM, tags_only=True)


class Programs(Source):
    rules = (PROGRAM,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        for attachment in mail.extract.attachments:
            if attachment.kind == "program" or attachment.is_reversed:
                return [Finding(Reason(PROGRAM, attachment.name))]
        return []
