"""An attachment that runs when it is opened, or hides what it is, makes a message spam."""

from collections.abc import Iterable

from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.evidence.reports import reported_to

PROGRAM = Rule("program", "it has a program attached", Verdict.SPAM, tags_only=True)


class Programs(Source):
    rules = (PROGRAM,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        programs = [a for a in mail.extract.attachments if a.kind == "program" or a.is_reversed]
        if not programs:
            return []
        # Many servers refuse programs, and the user who sent one must learn of that.
        is_returned = all(program.is_enclosed for program in programs)
        senders = reported_to(mail, self.published) if is_returned else None
        users = frozenset(mail.users.values()) - senders if senders else None
        return [Finding(Reason(PROGRAM, programs[0].name), users)]
