"""Mail between one of our users and the outside. What comes in has the words of spam."""

from email.utils import formatdate

from spamd.demo import sample

USER, CUSTOMER = "sales@example.net", "buyer@customer.example"
OUR_ID = "<offer-17@mail.example.net>"
SERVER = "mx.example.net"  # for trust.authserv_id
_SPAM_HEAD, _, SPAM_WORDS = sample.spam(70).partition(b"\r\n\r\n")
_USUAL_FIELDS = "Date:" + _SPAM_HEAD.decode().partition("Date:")[2]  # or it would be unfamiliar
HAM_WORDS = sample.ham(70).partition(b"\r\n\r\n")[2]


def letter(*fields, body=SPAM_WORDS):
    return "".join(f"{field}\r\n" for field in fields if field).encode() + b"\r\n" + body


def outgoing(*fields, to=CUSTOMER, author=USER, message_id=OUR_ID, when=None):
    head = f"From: Sales <{author}>", f"To: {to}", f"Message-ID: {message_id}", "Subject: Our offer"
    return letter(*head, f"Date: {formatdate(when)}", *fields, body=HAM_WORDS)


def incoming(*fields, author=CUSTOMER, dmarc=None, subject="Claim your reward now"):
    """`dmarc` is what our own server recorded for the author's domain."""
    results = f"Authentication-Results: {SERVER}; dmarc={dmarc} header.from={author.split('@')[1]}"
    return letter(
        dmarc and results, f"From: <{author}>", f"Subject: {subject}", *fields, _USUAL_FIELDS
    )


def reply(**options):
    return incoming(f"In-Reply-To: {OUR_ID}", **options)


def bounce(returned):
    parts = [
        b"\r\n" + SPAM_WORDS,
        b"Content-Type: message/delivery-status\r\n\r\nAction: failed\r\nStatus: 5.1.1\r\n",
        b"Content-Type: text/rfc822-headers\r\n\r\n" + returned.partition(b"\r\n\r\n")[0] + b"\r\n",
    ]
    return letter(
        "From: Mail System <mailer@relay.example>",
        "Subject: Claim your reward now",
        "Content-Type: multipart/report; report-type=delivery-status; boundary=part",
        body=b"".join(b"--part\r\n" + part for part in parts) + b"--part--\r\n",
    )
