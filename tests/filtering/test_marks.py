import re
from email import message_from_bytes

import pytest

from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.marks import edits_for
from spamd.filtering.pipeline import Pipeline
from spamd.mail.editing import edit

OTHER_FILTER = b"X-Spam-Flag: YES\r\nx-spam-status: Yes,\r\n\tscore=9.0\r\nX-Spam: Yes\r\n"


def filtered(pipeline, raw):
    screening = pipeline.screen(raw, Envelope())
    return b"".join(edit(raw, edits_for(screening, screening.single, pipeline.settings)))


def marks(pipeline, raw):
    return message_from_bytes(filtered(pipeline, raw))


def test_spam_carries_the_fields_that_spamassassin_rules_expect(pipeline_with):
    fields = marks(pipeline_with(), sample.spam(70))
    points = re.match(r"Yes, score=(\d+\.\d) required=5\.0 ", fields["X-Spam-Status"])[1]

    assert fields["X-Spam-Flag"] == "YES"
    assert fields["X-Spam-Level"] == "*" * int(float(points))
    assert re.fullmatch(r"[01]\.\d{4}; verdict=spam; id=\w+", fields["X-Spam-Probability"])


def test_only_spam_has_a_yes_in_its_status(pipeline_with):
    message = sample.ham(70).replace(b"Subject:", b"Subject: yes")

    for minimum in (50, 5000):
        fields = marks(pipeline_with(scorer={"minimum_lessons": minimum}), message)

        assert "yes" not in fields["X-Spam-Status"].lower()
        assert "X-Spam-Flag" not in fields


def test_forged_fields_leave_no_trace(pipeline_with):
    pipeline = pipeline_with()
    clean, forged = (filtered(pipeline, lead + sample.ham(70)) for lead in (b"", OTHER_FILTER))

    assert re.sub(rb"id=\w+", b"", forged) == re.sub(rb"id=\w+", b"", clean)


def test_spam_in_the_reject_band_has_every_mark_of_other_spam(pipeline_with):
    policy = {"reject_threshold": 0.9, "subject_tag": "[SPAM]", "extra_fields": ["X-Spam"]}
    fields = marks(pipeline_with(policy=policy), sample.spam(70))

    assert (fields["X-Spam-Flag"], fields["X-Spam"]) == ("YES", "Yes")
    assert fields["Subject"].startswith("[SPAM] ")
    assert len(fields["X-Spam-Level"]) >= 15


@pytest.mark.parametrize(("message", "word"), [(sample.spam(70), "Spam"), (sample.ham(70), "Ham")])
def test_bogofilter_rules_can_be_kept(pipeline_with, message, word):
    fields = marks(pipeline_with(policy={"extra_fields": ["X-Bogosity"]}), message)

    assert fields["X-Bogosity"].startswith(f"{word}, tests=bogofilter, spamicity=")


def test_an_untrained_filter_flags_nothing_and_says_what_it_lacks(site):
    site.run("learn", "--spam", site.save("junk", map(sample.spam, range(500))))

    fields = marks(Pipeline.open(site.settings), sample.spam(600))

    assert "X-Spam-Flag" not in fields
    assert re.search(r"verdict=untrained; .*lacks=0 spam, 50 ham", fields["X-Spam-Probability"])


def test_shadow_mode_adds_one_field_and_refuses_nothing(pipeline_with):
    policy = {"shadow": True, "reject_threshold": 0.9, "subject_tag": "[SPAM]"}
    pipeline, message = pipeline_with(policy=policy), OTHER_FILTER + sample.spam(70)

    ours, rest = filtered(pipeline, message).split(b"\r\n", 1)

    assert b"verdict=spam" in ours
    assert rest == message
    assert not pipeline.screen(message, Envelope(recipients=["a@example.com"])).single.reject
