"""Made-up mail for the demonstration and the tests. The same number gives the same message.

It is easy mail, put together from a few sentences, and says nothing about accuracy.
"""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from random import Random
from textwrap import fill
from typing import NamedTuple

RECIPIENT = "office@example.com"
_FIRST_DAY = datetime(2025, 3, 3, 8, tzinfo=UTC)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")


class Topic(NamedTuple):
    sender: str
    subjects: tuple[str, ...]
    greeting: str
    sentences: tuple[str, ...]
    closing: str


SPAM_TOPICS = (
    Topic(
        "Prize Department <claims@lucky-draw.example.net>",
        ("You have won a cash prize!", "Claim your reward now", "Winner {reference}: final notice"),
        "Dear lucky winner,",
        (
            "Congratulations! Your address was selected in our international lottery.",
            "A guaranteed cash prize of ${count},000 is waiting for you.",
            "You have also won a free luxury holiday for two.",
            "To claim your reward, send your bank details and a small processing fee.",
            "Keep your winning number {reference} strictly confidential.",
            "Act now, because this exclusive offer expires in 24 hours!",
        ),
        "Click here to claim: http://lucky-draw.example.net/claim?id={reference}",
    ),
    Topic(
        "Account Security <alert@secure-login.example.net>",
        ("Urgent: verify your account", "Your password expires today", "Mailbox suspended"),
        "Dear customer,",
        (
            "We detected unusual activity and have suspended your account.",
            "Your mailbox is full, and {count} incoming messages are being held.",
            "You must verify your password immediately to restore access.",
            "Confirm your identity and your card details on our secure page.",
            "Failure to act within 24 hours will result in permanent deletion.",
            "This is your final warning!",
        ),
        "Click here to verify: http://secure-login.example.net/verify?user={reference}",
    ),
    Topic(
        "Online Pharmacy <offers@cheap-pills.example.net>",
        ("Save {count}% on pills today", "No prescription needed!", "Lose weight while you sleep"),
        "Dear friend,",
        (
            "Buy cheap pills online, with no prescription and no questions.",
            "Our miracle formula melts fat without diet or exercise.",
            "Results are guaranteed or you get your money back!",
            "Order now for an exclusive discount of {count}% and free bonus pills.",
            "We offer discreet shipping worldwide at the lowest prices.",
            "Hurry, this limited offer expires at midnight!",
        ),
        "Click here to order: http://cheap-pills.example.net/buy?code={reference}",
    ),
    Topic(
        "Wealth Club <profit@fast-money.example.net>",
        ("Earn ${count}00 a day from home", "Double your bitcoin now", "Your loan is approved!"),
        "Dear investor,",
        (
            "Our secret trading robot makes money while you sleep.",
            "Members earn a guaranteed profit of {count}% every week, free of risk.",
            "No experience is needed, and there is no credit check.",
            "Deposit $250 in bitcoin now and claim an instant cash bonus.",
            "Thousands have already quit their jobs and become rich!",
            "Only {count} exclusive places are left, so act immediately.",
        ),
        "Click here to get rich: http://fast-money.example.net/join?ref={reference}",
    ),
    Topic(
        "Foreign Remittance Office <transfer@unclaimed-funds.example.net>",
        ("Urgent and confidential", "Your inheritance of ${count} million", "Release of funds"),
        "Dear beneficiary,",
        (
            "I write in strict confidence about an urgent business proposal.",
            "A late client left ${count} million in our bank, with no next of kin.",
            "You have been selected to claim this inheritance.",
            "The transfer is legal, guaranteed and free of risk.",
            "Kindly send your bank details and a copy of your passport.",
            "A small fee by wire transfer will release your money immediately.",
        ),
        "Reply now, quoting your confidential payment code {reference}.",
    ),
)

HAM_TOPICS = (
    Topic(
        "Project Office <projects@example.com>",
        ("Agenda for {day}'s meeting", "Notes from the design review", "Re: draft schedule"),
        "Hi all,",
        (
            "Thanks for the comments on the draft; I think we are nearly there.",
            "The meeting has moved to {day} morning, in room {count}.",
            "On the agenda are the schedule, the budget and the open questions.",
            "I put the notes from last week's review in the team folder.",
            "Could someone look over the second chapter before we discuss it?",
            "Let me know if another afternoon would suit the team better.",
        ),
        "Thanks, and see you on {day}.",
    ),
    Topic(
        "Release Team <developers@lists.example.org>",
        ("Re: patch for the parser", "Tests failing since {day}", "Review of change {reference}"),
        "Hello,",
        (
            "I tried the patch on the staging server yesterday, and the tests pass.",
            "The build failed because the parser reads an empty file twice.",
            "I think the bug came in with change {reference}, but I could be wrong.",
            "There are a few comments in the review, mostly about names.",
            "We should probably update the manual before the release.",
            "If nobody objects, I will merge the branch on {day}.",
        ),
        "Thanks. The thread is at https://lists.example.org/developers/{reference}",
    ),
    Topic(
        "Accounts <accounts@example.com>",
        ("Invoice {reference} for the workshop", "Re: travel expenses", "Quarterly figures"),
        "Good morning,",
        (
            "Thanks for sending the receipts from the workshop last week.",
            "Invoice {reference} matches the purchase order, so it goes out on {day}.",
            "The train tickets came to {count} euros less than we had planned.",
            "I have updated the quarterly figures in the team folder.",
            "Could you check which project the hotel belongs to?",
            "The auditors would like to discuss the budget at the next meeting.",
        ),
        "Best regards from the second floor.",
    ),
    Topic(
        "Walking Club <walks@example.org>",
        ("Lunch on {day}?", "Photos from the weekend", "Re: plans for the next walk"),
        "Hi everyone,",
        (
            "Thanks for coming along last weekend, despite the rain.",
            "I think the photos from the lake turned out rather well.",
            "We could meet at the station on {day} and have lunch by the river.",
            "The number {count} bus stops near the bridge, if that is easier.",
            "Somebody left a green jacket in my car; I will bring it along.",
            "Let me know whether the children are coming too.",
        ),
        "See you there.",
    ),
    Topic(
        "Help Desk <helpdesk@example.com>",
        ("Maintenance on {day} evening", "Re: ticket {reference}, printer", "Backup report"),
        "Hello all,",
        (
            "The file server will be down for about {count} minutes on {day} evening.",
            "We replaced the faulty disk yesterday, and the backup finished overnight.",
            "The printer on the second floor should be working again.",
            "I added a few notes to ticket {reference} about what went wrong.",
            "Laptops will probably restart once after the update.",
            "Let me know if anything still looks odd in the morning.",
        ),
        "Thanks for bearing with us.",
    ),
)


def spam(number: int) -> bytes:
    return _message(SPAM_TOPICS, number, Random(f"spam {number}"))


def ham(number: int) -> bytes:
    return _message(HAM_TOPICS, number, Random(f"ham {number}"))


def compose(sender: str, subject: str, text: str) -> bytes:
    """One paragraph under the sample's kind of header. `sender` is `Name <address>`."""
    return _joined(_head(sender, subject, 0, Random(subject)), [text])


def _message(topics: tuple[Topic, ...], number: int, random: Random) -> bytes:
    topic = topics[number % len(topics)]
    blanks = {
        "day": random.choice(_WEEKDAYS),
        "count": random.randrange(12, 90),
        "reference": random.randrange(10_000, 100_000),
    }
    sentences = [topic.sentences[i] for i in sorted(random.sample(range(len(topic.sentences)), 4))]
    paragraphs = [topic.greeting, " ".join(sentences[:2]), " ".join(sentences[2:]), topic.closing]
    head = _head(topic.sender, random.choice(topic.subjects).format_map(blanks), number, random)
    return _joined(head, [paragraph.format_map(blanks) for paragraph in paragraphs])


def _joined(head: str, paragraphs: list[str]) -> bytes:
    body = "\n\n".join(fill(paragraph, 72, break_on_hyphens=False) for paragraph in paragraphs)
    return f"{head}\n{body}\n".replace("\n", "\r\n").encode("ascii")


def _head(sender: str, subject: str, number: int, random: Random) -> str:
    domain = sender.partition("@")[2].removesuffix(">")
    # Ten years hold the dates of any number of messages.
    sent = _FIRST_DAY + timedelta(hours=number % 87_600, seconds=random.randrange(3600))
    date = format_datetime(sent)
    return (
        f"Received: from mail.{domain} (mail.{domain} [192.0.2.{random.randrange(1, 255)}])\n"
        f"\tby mx.example.com (Postfix) with ESMTPS id {random.getrandbits(40):010X}\n"
        f"\tfor <{RECIPIENT}>; {date}\n"
        f"From: {sender}\n"
        f"To: {RECIPIENT}\n"
        f"Subject: {subject}\n"
        f"Date: {date}\n"
        f"Message-ID: <{random.getrandbits(64):016x}.{number}@{domain}>\n"
        "MIME-Version: 1.0\n"
        "Content-Type: text/plain; charset=us-ascii\n"
        "Content-Transfer-Encoding: 7bit\n"
    )


# The mail that the demonstration filters. No sender, subject or sentence of it was taught.
ARRIVALS = (
    compose(
        "Library <library@example.org>",
        "Could we move the meeting to Thursday?",
        "I think the room on the second floor is taken in the morning. Let me know if the "
        "afternoon would suit you, and I will bring the notes. Thanks.",
    ),
    compose(
        "Rewards Centre <gifts@big-win.example.net>",
        "Claim your free gift card now!",
        "Congratulations, you have been selected for an exclusive cash bonus! Act now, as it "
        "expires at midnight. Click here to claim it: http://big-win.example.net/gift",
    ),
    compose(
        "Front Desk <reception@example.com>",
        "Urgent: free cake on the second floor",
        "There is some left from the workshop, and the team could probably use your help. "
        "I put it in the meeting room. Thanks, and see you there.",
    ),
    compose(
        "Parcel Service <notice@parcel-fees.example.net>",
        "We could not deliver your parcel",
        "Dear customer, your parcel is being held. You must confirm your card details and pay a "
        "small fee within 24 hours. Click here to release it: http://parcel-fees.example.net/pay",
    ),
)
