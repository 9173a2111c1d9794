"""The verdict of the filter in front: which fields count, and which stay in the header."""

import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.marks import edits_for
from spamd.mail.editing import edit
from tests.support.daemon import GTUBE

TRUSTING = {"upstream_verdict": True}


@pytest.fixture
def filtered(pipeline_with):
    def filtered(message, trust=TRUSTING, **settings):
        pipeline = pipeline_with(trust=trust, **settings)
        screening = pipeline.screen(message, Envelope(client_address="192.0.2.1"))
        edits = edits_for(screening, screening.single, pipeline.settings)
        return screening.single, b"".join(edit(message, edits))

    return filtered


@pytest.mark.parametrize(
    "field",
    [
        b"X-Spam: Yes",
        b"x-spam-flag:\r\n yes",
        b"X-Spam-Status: No\r\nX-Spam-Status: Yes, score=7.1 required=5.0 tests=BAYES_99",
        b"X-Rspamd-Action: add header",
    ],
)
def test_spam_stays_spam_but_is_not_rejected_and_only_if_trusted(filtered, field):
    message = field + b"\r\n" + sample.ham(70)

    decision, _ = filtered(message, policy={"reject_threshold": 0.99})

    assert (decision.verdict, decision.rule.name, decision.reject) == ("spam", "upstream", False)
    assert filtered(message, trust={"upstream_verdict": False})[0].verdict == "ham"


def test_a_verdict_quoted_in_the_body_or_in_a_rules_name_is_none(filtered):
    message = b"X-Spam-Status: No, tests=BAYES_00\r\n" + sample.ham(70) + b"X-Spam: Yes\r\n"

    assert filtered(message)[0].verdict == "ham"


def test_our_own_earlier_verdict_is_not_the_upstream_one_and_hides_none(filtered):
    tagged = filtered(sample.ham(70) + GTUBE)[1].removesuffix(GTUBE)

    assert tagged.startswith(b"X-Spam-Flag: YES")
    assert filtered(tagged)[0].verdict == "ham"
    assert filtered(tagged.replace(b"From:", b"X-Spam-Flag: YES\r\nFrom:"))[0].verdict == "spam"


def test_mail_that_cannot_be_read_keeps_the_flag_of_the_filter_in_front(pipeline_with):
    pipeline = pipeline_with(trust=TRUSTING)
    screening = pipeline.conclude(pipeline.unscored(Envelope()))

    edits = edits_for(screening, screening.single, pipeline.settings)

    assert b"X-Spam: Yes" in b"".join(edit(b"X-Spam: Yes\r\n" + sample.ham(70), edits))


def test_allowed_mail_loses_every_mark_by_which_a_rule_could_junk_it(filtered):
    marks = b"X-Spam: Yes\r\nX-Rspamd-Action: add header\r\nX-Spamd-Bar: +++++++\r\n"

    _, copy = filtered(marks + sample.ham(70), TRUSTING | {"allow_networks": ["192.0.2.1"]})

    assert [line for line in marks.splitlines() if line in copy] == []
