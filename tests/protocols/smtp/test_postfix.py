"""The real daemon behind a real Postfix, which runs on the very lines of deploy/postfix/."""

import re
import shutil
import smtplib
from contextlib import suppress

import pytest

from spamd.demo import sample
from tests.support.daemon import Site
from tests.support.next_hop import NextHop
from tests.support.postfix import Postfix
from tests.support.programs import free_port, wait_until
from tests.support.proxy import SENDER, SPAM, USER, without_our_fields

STRICT = "strict@example.net"
POLICY = {"recipients": {STRICT: {"reject_threshold": 0.99}}}
SIZE_LIMIT = 50_000
# Expanded twice, mail for sales@ would reach the archive twice.
MAIN = f"""
message_size_limit = {SIZE_LIMIT}
smtpd_discard_ehlo_keywords = silent-discard, etrn
virtual_alias_domains =
virtual_alias_maps = inline:{{ team@example.net=reader@example.net,
    {{ sales@example.net = sales@example.net, archive@example.net }} }}
"""
AWKWARD = (
    b".\r\n..x\r\nform\x0cfeed\r\ntrailing \r\nGr\xc3\xbc\xc3\x9fe\r\n" + b"x" * 5000 + b"\r\n"
)


def running(stage):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory, trained_state):
        with Site(tmp_path_factory.mktemp(stage), smtp={"stage": stage}, policy=POLICY) as site:
            shutil.copytree(trained_state, site.state_dir)
            with Postfix.filtering(site.serve(), main=MAIN) as postfix:
                postfix.site = site
                yield postfix
                assert "status=bounced" not in postfix.log

    return fixture


after_queue, before_queue = running("after-queue"), running("before-queue")


@pytest.fixture(params=["after_queue", "before_queue"])
def postfix(request):
    return request.getfixturevalue(request.param)


def assert_only_marked(content, message):
    """Above the message stand Postfix's trace fields and ours, and nothing else."""
    assert content.endswith(message)
    added = without_our_fields(content.removesuffix(message))
    assert re.fullmatch(rb"(Received: .*\n(\t.*\n)*)+", added)


def test_ham_arrives_byte_for_byte_but_for_our_fields(postfix):
    message = sample.ham(100) + AWKWARD

    [delivery] = postfix.deliver(message, mail_options=["BODY=8BITMIME"])

    assert_only_marked(delivery.content, message)
    assert "verdict=ham" in delivery.headers["X-Spam-Probability"]
    assert "X-Spam-Flag" not in delivery.headers
    assert postfix.site.events("message")[-1]["client"] == "127.0.0.1"


def test_spam_arrives_tagged(postfix):
    [delivery] = postfix.deliver(sample.spam(100))

    assert_only_marked(delivery.content, sample.spam(100))
    assert delivery.headers["X-Spam-Flag"] == "YES"


def test_null_sender_and_dsn_parameters_survive(postfix):
    [delivery] = postfix.deliver(
        sample.ham(101),
        sender="",
        mail_options=["RET=HDRS", "ENVID=x"],
        rcpt_options=["NOTIFY=SUCCESS,FAILURE", "ORCPT=rfc822;a@example.net"],
    )

    assert set(delivery.mail.split()) == {b"MAIL", b"FROM:<>", b"RET=HDRS", b"ENVID=x"}
    assert set(delivery.rcpts[0].split()[2:]) == {
        b"NOTIFY=SUCCESS,FAILURE",
        b"ORCPT=rfc822;a@example.net",
    }


def test_international_addresses_survive(postfix):
    to, sender = ["büro@example.net"], "почта@example.org"

    [delivery] = postfix.deliver(sample.ham(102), to, sender, mail_options=["SMTPUTF8"])

    assert (delivery.sender, delivery.recipients) == (sender, to)


def test_mail_just_under_the_size_limit_may_grow_past_it(postfix):
    def delivered(message):
        with suppress(smtplib.SMTPSenderRefused, smtplib.SMTPDataError):
            return postfix.deliver(message)

    sizes = range(SIZE_LIMIT, 0, -100)
    messages = (sample.ham(103).ljust(size, b"x") + b"\r\n" for size in sizes)

    [largest] = next(found for found in map(delivered, messages) if found is not None)

    assert delivered(largest.content) is None


def test_aliases_are_expanded_once(postfix):
    [delivery] = postfix.deliver(sample.ham(104), ["sales@example.net"])

    assert sorted(delivery.recipients) == ["archive@example.net", "sales@example.net"]


def test_what_users_submit_is_not_filtered(postfix):
    [delivery] = postfix.deliver(SPAM, [STRICT], port=postfix.submission_port)

    assert b"X-Spam" not in delivery.content


def test_before_the_queue_rejected_mail_gets_550(before_queue):
    with pytest.raises(smtplib.SMTPDataError) as refusal:
        before_queue.send(SPAM, [STRICT])

    assert refusal.value.smtp_code == 550
    assert [delivery.recipients for delivery in before_queue.deliver(sample.ham(105))] == [[USER]]


def test_after_the_queue_rejected_mail_is_held_without_a_bounce_and_can_be_released(after_queue):
    site, mailboxes = after_queue.site, after_queue.mailboxes
    message = sample.spam(106) + SPAM
    assert after_queue.deliver(message, [STRICT]) == []
    [held] = site.json("quarantine", "list")
    assert f"{held['queue_id']}: to=<{STRICT}>" in wait_until(
        lambda: f"Quarantined as {held['id']}" in after_queue.log and after_queue.log
    )
    before = len(mailboxes.accepted)

    site.run("quarantine", "release", "--no-learn", held["id"])

    after_queue.wait_until_empty()
    [delivery] = mailboxes.accepted[before:]
    assert (delivery.sender, delivery.recipients) == (SENDER, [STRICT])
    assert_only_marked(delivery.content, message)
    assert f"with ESMTP id {held['queue_id']}".encode() in delivery.content
    assert "X-Spam-Flag" not in delivery.headers


def test_two_users_who_teach_a_newsletter_opposite_ways_each_get_their_way(after_queue):
    def issue(number):
        text = f"Issue {number}: roses, tulips and compost. Plant bulbs now, and prune in spring."
        return sample.compose("Garden <news@garden.example.com>", f"Garden news {number}", text)

    def verdicts(*to):
        return {
            address: re.search(r"verdict=(\w+)", delivery.headers["X-Spam-Probability"])[1]
            for delivery in after_queue.deliver(issue(9), to)
            for address in delivery.recipients
        }

    site = after_queue.site
    before = verdicts(USER)[USER]
    lessons = site.save("newsletter", map(issue, range(3)))
    site.run("learn", "--spam", lessons, "--user", "annoyed@example.net")
    site.run("learn", "--ham", lessons, "--user", "reader@example.net")

    expected = {"annoyed@example.net": "spam", "reader@example.net": "ham", USER: before}
    to = ["annoyed@example.net", "team@example.net", USER]  # the second is the reader's alias
    wait_until(lambda: verdicts(*to) == expected, "the workers to see the lessons")


def test_mail_waits_in_the_queue_while_the_filter_is_down(after_queue):
    before = len(after_queue.mailboxes.accepted)
    after_queue.site.stop()
    after_queue.send(sample.ham(107))
    wait_until(after_queue.deferred, "a deferral")

    after_queue.site.serve()
    after_queue.retry()

    assert after_queue.mailboxes.wait_for(before + 1)[-1].content.endswith(sample.ham(107))


def test_lmtp_lines_retry_only_the_recipient_that_failed(site):
    port, three = free_port(), ["a@example.net", "b@example.net", "c@example.net"]
    main = "virtual_mailbox_domains = example.net"
    with NextHop(lmtp=True) as store, Postfix("lmtp.main.cf", {10024: port}, main=main) as postfix:
        site.configure(lmtp={"listen": f"127.0.0.1:{port}", "next_hop": f"127.0.0.1:{store.port}"})
        site.serve()
        store.refuse_at("DOT", "452 4.2.2 Mailbox full", matching="<b@", times=1)

        postfix.send(SPAM + AWKWARD, three)
        wait_until(postfix.deferred, "a deferral")
        postfix.retry()
        postfix.wait_until_empty()

    assert store.served() == ["a@example.net", "c@example.net", "b@example.net"]
    assert_only_marked(store.accepted[0].content, SPAM + AWKWARD)
    assert all(line["queue_id"] for line in site.events("message"))
