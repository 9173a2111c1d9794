"""Make whole messages of the good mail in everyday.yaml, as their senders' programs would."""

import html
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr
from pathlib import Path
from random import Random

import yaml

from benchmarks.corpus import Corpus, Mail

RECIPIENT = "office@example.org"
MAILER = "mailer.example"  # the firm through which `bulk` mail is sent
FIRST_DATE = datetime(2025, 4, 1, 7, tzinfo=UTC)
FILE_TYPES = {"pdf": ("application", "pdf"), "jpg": ("image", "jpeg")}

PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<style>p {{ margin: 0 0 16px; line-height: 1.5 }}</style></head>
<body style="margin:0;background:#f4f4f5;font-family:Helvetica,Arial,sans-serif;color:#222">
<table role="presentation" width="100%"><tr><td align="center">
<table role="presentation" width="600" cellpadding="24" style="background:#ffffff">
<tr><td><img src="https://{images}/logo.png" width="120" alt="{name}"></td></tr>
<tr><td>{content}</td></tr>
<tr><td style="font-size:12px;color:#666">&copy; 2025 {name}</td></tr>
</table></td></tr></table></body></html>
"""
BUTTON = '<a href="{}" style="background:#1a56db;color:#fff;padding:12px 20px">{}</a>'


def everyday() -> Corpus:
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return Corpus("everyday", [Mail(False, _message(n, entry)) for n, entry in enumerate(entries)])


def _message(number: int, entry: dict[str, str]) -> bytes:
    chance, form = Random(number), entry["form"]
    domain = parseaddr(entry["from"])[1].partition("@")[2]
    serial = chance.randbytes(12).hex()
    message = EmailMessage(SMTP)
    for signer in [domain, MAILER] if form == "bulk" else [domain]:
        message["DKIM-Signature"] = f"v=1; a=rsa-sha256; d={signer}; s=mail; b={serial}"
    message["From"], message["To"], message["Subject"] = entry["from"], RECIPIENT, entry["subject"]
    message["Date"] = format_datetime(FIRST_DATE + timedelta(seconds=chance.randrange(3_000_000)))
    message["Message-ID"] = f"<{serial}@{'out.' + MAILER if form == 'bulk' else domain}>"
    if entry["subject"].lower().startswith(("re:", "aw:")):
        message["In-Reply-To"] = message["References"] = f"<{serial[::-1]}@example.org>"
    if form == "desktop":
        message["User-Agent"] = "Mozilla Thunderbird"
    elif form == "system":
        message["Auto-Submitted"] = "auto-generated"
    elif form == "bulk":
        message["Feedback-ID"] = f"{chance.randrange(10**7)}:transactional:mailer"
    _add_content(message, entry, domain, serial)
    for depth, part in enumerate(message.walk()):
        if part.is_multipart():
            part.set_boundary(f"{depth:012}{serial}")
    return message.as_bytes()


def _add_content(message: EmailMessage, entry: dict[str, str], domain: str, serial: str) -> None:
    form, lines = entry["form"], entry["text"].split("\n")
    label, _, target = entry.get("link", "").partition("|")
    plain = [*lines, f"{label}: https://{target}"] if target else lines
    message.set_content("\n\n".join(plain), cte="8bit" if form == "desktop" else "quoted-printable")
    content = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    if form == "webmail":
        message.add_alternative(f'<div dir="ltr">{content}</div>', "html", cte="quoted-printable")
    elif form in ("service", "bulk"):
        if target:
            target = f"click.{MAILER}/c/{serial}" if form == "bulk" else target
            content += BUTTON.format(f"https://{target}", html.escape(label))
        images = f"cdn.{MAILER}" if form == "bulk" else domain
        page = PAGE.format(images=images, name=parseaddr(entry["from"])[0], content=content)
        message.add_alternative(page, "html", cte="quoted-printable")
    if name := entry.get("file"):
        kind = FILE_TYPES.get(name.rpartition(".")[2], ("application", "octet-stream"))
        message.add_attachment(Random(serial).randbytes(600), *kind, filename=name)
