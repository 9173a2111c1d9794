"""Mail in the style of the 2020s, written for these tests: provider headers, layouts, disguises.

`ham(n)` and `spam(n)` are deterministic and take the kinds in turn. Lines end in CRLF.
"""

import base64
import random
from email import policy
from email.message import EmailMessage

PITCH = "Your account is suspended. Verify your password today to claim the prize."
CHAT = (
    "Thanks for the notes from the planning meeting. I moved the review to Thursday and "
    "attached the draft budget, so please read the second section before we talk."
)


def provider_fields(domain: str, n: int = 0) -> bytes:
    """Some 9 kB of what large providers put ahead of From and Subject."""
    noise = random.Random(f"{domain} {n}")

    def blob(size: int) -> str:
        return "\r\n\t".join(base64.encodebytes(noise.randbytes(size)).decode().split())

    fields = [
        f"Received: from out{n}.{domain} (out{n}.{domain} [192.0.2.{n % 250}])\r\n"
        f"\tby mx.example.org (Postfix) with ESMTPS id {n:X}A; Mon, 6 Jan 2025 09:00:00 +0000",
        *(
            f"ARC-{kind}: i={hop}; a=rsa-sha256; d=relay.example.net; s=arc;\r\n\tb={blob(384)}"
            for hop in (2, 1)
            for kind in ("Seal", "Message-Signature")
        ),
        f"ARC-Authentication-Results: i=1; relay.example.net; dkim=pass header.d={domain}",
        f"DKIM-Signature: v=1; a=rsa-sha256; c=relaxed/relaxed; d={domain}; s=mail;\r\n"
        f"\th=from:to:subject:date; bh={blob(32)};\r\n\tb={blob(256)}",
        f"X-Google-DKIM-Signature: v=1; d=relay.example.net; b={blob(256)}",
        f"X-Gm-Message-State: {blob(300)}",
        f"X-Microsoft-Antispam-Message-Info: {blob(2400)}",
        f"X-Provider-Tracking: {blob(900)}",
    ]
    return "".join(f"{field}\r\n" for field in fields).encode()


def compose(
    sender: str,
    subject: str,
    *,
    plain: str | None = None,
    html: str | None = None,
    attachment: tuple[str, str, bytes] | None = None,
    reply_to: str | None = None,
    n: int = 0,
) -> bytes:
    """A message as a mail program builds it. `attachment` is a name, a type and the content."""
    domain = sender.rpartition("@")[2].rstrip(">")
    message = EmailMessage(policy.SMTP)
    message["From"] = sender
    if reply_to:
        message["Reply-To"] = reply_to
    message["To"] = "office@example.org"
    message["Subject"] = subject
    message["Date"] = f"Mon, {6 + n % 3 * 7} Jan 2025 09:{n % 60:02}:00 +0000"
    message["Message-ID"] = f"<{n}@{domain}>"
    if plain is not None:
        message.set_content(plain, cte="quoted-printable")
    if html is not None:
        add = message.set_content if plain is None else message.add_alternative
        add(html, subtype="html", cte="quoted-printable")
    if attachment:
        name, content_type, content = attachment
        message.add_attachment(content, *content_type.split("/"), filename=name)
    for number, part in enumerate(message.walk()):
        if part.is_multipart():
            part.set_boundary(f"----=_Part_{number}_{n}")
    return provider_fields(domain, n) + message.as_bytes()


def layout(text: str, link: str, *, preview: str = "", rows: int = 1) -> str:
    """What a newsletter builder makes: a hidden preview, and cells of font size 0 around text."""
    row = (
        '<tr><td align="left" style="font-size:0px;padding:10px 25px;word-break:break-word;">'
        f'<div style="font-family:Arial,sans-serif;font-size:14px;color:#222222;">{text}</div>'
        "</td></tr>\n"
    )
    return (
        '<!doctype html><html xmlns="http://www.w3.org/1999/xhtml"><head><title>Mail</title>'
        "<style>.preview{display:none!important}@media (max-width:480px){.wide{display:none}}"
        "</style><!--[if mso]><xml><o:PixelsPerInch>96</o:PixelsPerInch></xml><![endif]--></head>"
        f'<body style="background-color:#f4f4f4"><div class="preview">{preview}'
        f'{"&zwnj;&nbsp;" * 90}</div><table class="wide" role="presentation">{row * rows}'
        f'<tr><td bgcolor="#2255aa"><a href="{link}" style="color:#ffffff">Open</a></td></tr>'
        "</table></body></html>"
    )


def conversation(n: int = 0) -> bytes:
    text = f"{CHAT} This is revision {n}."
    html = f'<div dir="ltr">{text}</div>'
    return compose("Planning <plans@example.com>", f"Re: budget {n}", plain=text, html=html, n=n)


def newsletter(n: int = 0) -> bytes:
    text = f"Issue {n}: the library opens late on Fridays, and the reading group meets again."
    html = layout(text, f"https://news.example.com/{n}", preview="Opening hours", rows=8)
    return compose("Library <news@example.com>", f"Library news {n}", plain=text, html=html, n=n)


def invoice(n: int = 0) -> bytes:
    text = f"Invoice {n} for the January office supplies is attached. Terms are thirty days."
    pdf = (f"invoice-{n}.pdf", "application/pdf", b"%PDF-1.7 " + random.Random(n).randbytes(900))
    return compose(
        "Accounts <accounts@example.com>", f"Invoice {n}", plain=text, attachment=pdf, n=n
    )


def japanese_note(n: int = 0) -> bytes:
    text = (
        f"お世話になっております。第{n}回の会議は木曜日に変更になりました。資料をご確認ください。"
    )
    return compose("総務部 <soumu@example.com>", "会議の日程について", plain=text, n=n)


def phishing(n: int = 0) -> bytes:
    """The plain part is innocent; the HTML that the reader gets is not."""
    html = layout(PITCH, f"https://login.example.net/verify?id={n}")
    sender, reply_to = "Security <alert@mail.example.net>", "desk@replies.example.net"
    return compose(sender, f"Action required {n}", plain=CHAT, html=html, reply_to=reply_to, n=n)


def hidden_padding(n: int = 0) -> bytes:
    html = f'<div style="display:none">{CHAT * 10}</div><p>{PITCH} Code {n}.</p>'
    return compose("Rewards <win@promo.example.net>", f"You were selected {n}", html=html, n=n)


def visible_padding(n: int = 0) -> bytes:
    text = f"{CHAT}\n" * 5 + f"{PITCH} Code {n}.\n" + f"{CHAT}\n" * 5
    return compose("Rewards <win@promo.example.net>", f"Last notice {n}", plain=text, n=n)


def disguised(n: int = 0) -> bytes:
    text = PITCH.replace("password", "pa\u200bss\u00adword").replace("account", "ассount")
    return compose("Support <help@mail.example.net>", f"𝐔𝐫𝐠𝐞𝐧𝐭 notice {n}", plain=text, n=n)


def only_a_link(n: int = 0) -> bytes:
    return compose("Friend <hi@promo.example.net>", "", plain=f"https://go.example.net/{n}", n=n)


def only_an_attachment(n: int = 0) -> bytes:
    image = (f"receipt_{n}.png", "image/png", b"\x89PNG" + random.Random(n).randbytes(900))
    return compose("Billing <pay@promo.example.net>", f"Order {n}", attachment=image, n=n)


def chinese_offer(n: int = 0) -> bytes:
    text = f"本公司优惠代开各类发票，价格低廉，欢迎来电咨询。编号{n}。"
    return compose("财务 <sale@promo.example.net>", "代开发票优惠", plain=text, n=n)


HAM_KINDS = [conversation, newsletter, invoice, japanese_note]
SPAM_KINDS = [
    phishing,
    hidden_padding,
    visible_padding,
    disguised,
    only_a_link,
    only_an_attachment,
    chinese_offer,
]


def ham(n: int) -> bytes:
    return HAM_KINDS[n % len(HAM_KINDS)](n)


def spam(n: int) -> bytes:
    return SPAM_KINDS[n % len(SPAM_KINDS)](n)
