"""Ordinary and damaged mail: MIME, encodings and charsets."""

import base64
import binascii
import html
import quopri
import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.mail.extract import Attachment, DamagedError, Extract, pack, unpack
from spamd.mail.reading import read_mail
from tests.support import recent_mail
from tests.support.recent_mail import CHAT, PITCH


def multipart(*parts: bytes, kind: bytes = b"mixed", boundary: bytes = b"b") -> bytes:
    body = b"".join(b"--%b\n%b\n" % (boundary, part) for part in parts)
    return b'Content-Type: multipart/%b; boundary="%b"\n\n%b--%b--\n' % (
        *(kind, boundary),
        *(body, boundary),
    )


LABELLED = [
    ("utf-8", "utf-8", "Grüße 世界"),
    ("ISO-8859-1", "cp1252", "“café” for 5 €"),
    ("ks_c_5601-1987", "cp949", "똠방각하 광고"),
    ("euc-kr", "cp949", "똠방각하 광고"),
    ("cp949", "cp949", "광고"),
    ("iso-2022-kr", "iso2022_kr", "광고 메일"),
    ("GB2312", "gbk", "朱镕基 發票"),
    ("gb2312", "gb18030", "发票 €"),
    ("big5", "big5", "免費廣告"),
    ("iso-2022-jp", "iso2022_jp", "会議のお知らせ"),
    ("Shift_JIS", "cp932", "①会議"),
    ("euc-jp", "euc_jp", "会議"),
    ("koi8-r", "koi8_r", "Привет, мир"),
    ("windows-1251", "cp1251", "Привет, мир"),
    ("utf-7", "utf-7", "Grüße"),
    ("utf-16", "utf-16", "Grüße"),
    ("us-ascii", "utf-8", "Grüße 世界"),
    ("default_charset", "utf-8", "Grüße 世界"),
    ("rot13", "utf-8", "not a charset"),
]


@pytest.mark.parametrize(("label", "codec", "text"), LABELLED)
def test_charsets_are_read_as_senders_label_them(label, codec, text):
    encoded = base64.b64encode(text.encode(codec)).decode()
    raw = (
        f"Subject: =?{label}?B?{encoded}?=\nContent-Type: text/plain; charset={label}\n"
        f"Content-Transfer-Encoding: base64\n\n{encoded}\n"
    )

    extract = read_mail(raw.encode())

    assert (extract.subject, extract.text) == (text, text)


@pytest.mark.parametrize("codec", ["utf-8", "cp1252"])
def test_undeclared_text_reads_right(codec):
    extract = read_mail("Subject: Grüße\n\ncafé crème".encode(codec))

    assert (extract.subject, extract.text) == ("Grüße", "café crème")


def test_raw_header_bytes_take_the_charset_of_the_text():
    raw = "Subject: 发票\nContent-Type: text/plain; charset=gb2312\n\n优惠".encode("gbk")

    assert read_mail(raw).subject == "发票"


def test_html_may_declare_its_own_charset():
    raw = 'Content-Type: text/html\n\n<meta content="text/html; charset=euc-kr">광고'

    assert read_mail(raw.encode("cp949")).text == "광고"


@pytest.mark.parametrize(
    ("value", "subject"),
    [
        ("=?utf-8?q?a_b?= =?utf-8?q?c?= d", "a bc d"),
        ("=?utf-8?B?ww==?=\n =?utf-8?B?qQ?=", "é"),
        ("=?iso-8859-1?Q?=E9?= =?koi8-r*ru?Q?=D1?=", "éя"),
        ("re:=?utf-8?q?glued?=on", "re:gluedon"),
        ("=?utf-8?q?two=0AFrom:_lines?=", "two From: lines"),
        ("=?utf-8?q?never closed", "=?utf-8?q?never closed"),
    ],
)
def test_encoded_words(value, subject):
    assert read_mail(f"Subject: {value}\n\n".encode()).subject == subject


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        (
            b"quoted-printable",
            quopri.encodestring(b"cheap p\xc3\xa4lls").replace(b"ea", b"e=\r\na"),
        ),
        (b"BASE64 (comment)", b"Y2hlYXAg\r\ncMOkbGxz"),
        (b"base64", b"Y2g=\nZWE=\ncCBww6RsbHM="),
        (b"base64", b"Y2hl!YX Ag*cMOkbGxzQ"),
        (b"x-unknown", b"cheap p\xc3\xa4lls"),
    ],
)
def test_transfer_encodings_even_when_damaged(encoding, body):
    raw = b"Content-Transfer-Encoding: %b\n\n%b" % (encoding, body)

    assert read_mail(raw).text == "cheap pälls"


@pytest.mark.parametrize(
    ("raw", "subject", "text"),
    [
        (b"", "", ""),
        (b"no header at all\n\nbut text", "", "no header at all\n\nbut text"),
        (b"\nSubject: in the body", "", "Subject: in the body"),
        (b"From the manager\nwith thanks", "", "From the manager\nwith thanks"),
        (b"https://example.com/x", "", "https://example.com/x"),
        (b"Subject: only", "only", ""),
        (b"Subject: hi\r\nno empty line\r\nnote: x", "hi", "no empty line\nnote: x"),
        (b"Subject: hi\nplease : read\nthis", "hi", "please : read\nthis"),
        (b"Subject : obsolete\n\ntext", "obsolete", "text"),
        (b"To: a,\nbroken fold\nSubject: hi\n\ntext", "hi", "broken fold\n\ntext"),
        (b"Subject: a\0b\n\nc\0d", "ab", "cd"),
        (b"Content-Type: multipart/mixed\n\nno boundary", "", "no boundary"),
        (b"Content-Type: multipart/mixed; boundary=b\n\nnever used", "", "never used"),
        (b"Content-Type: multipart/mixed; boundary=b\n--b\nTo: a\n\nunclosed", "", "unclosed"),
        (b"Content-Type: multipart/mixed; boundary*0=a; boundary*1=b\n\n--ab\n\nx", "", "x"),
        (b"Content-Type: nonsense\n\ntext", "", "text"),
    ],
)
def test_damaged_mail_gives_the_text_that_it_has(raw, subject, text):
    extract = read_mail(raw)

    assert (extract.subject, extract.text) == (subject, text)


def test_a_boundary_that_begins_like_the_outer_one_is_not_taken_for_it():
    raw = multipart(multipart(b"\none", b"\ntwo", boundary=b"b-inner"), b"\nthree")

    assert read_mail(raw).text == "one\n\ntwo\n\nthree"


def test_forwarded_mail_is_read():
    inner = b"Content-Type: message/rfc822\n\n" + recent_mail.hidden_padding()

    assert PITCH in read_mail(multipart(b"\nsee below", inner)).text


@pytest.mark.parametrize(
    "parameter",
    [
        b'filename="=?utf-8?q?r=C3=A9sum=C3=A9_1.pdf?="',
        b"filename*=iso-8859-1'fr'r%E9sum%E9%201.pdf",
        b"filename*0*=utf-8''r%C3%A9sum;\n filename*1*=%C3%A9%201.pdf",
        b"filename=r\xc3\xa9sum\xc3\xa9 1.pdf; size=4",
    ],
)
def test_attachments_give_name_and_type_but_no_text(parameter):
    part = (
        b"Content-Type: Application/PDF\nContent-Disposition: attachment; %b\n\n%%PDF" % parameter
    )

    extract = read_mail(multipart(part))

    assert extract.attachments == [Attachment("résumé 1.pdf", "application/pdf", "pdf")]
    assert extract.parts == ["multipart/mixed", "application/pdf"]
    assert extract.text == ""


def test_provider_fields_do_not_crowd_out_the_senders():
    raw = recent_mail.provider_fields("example.net") * 20 + recent_mail.phishing()

    lines = read_mail(raw).header.splitlines()

    assert lines[:3] == [
        "Subject: Action required 0",
        "From: Security <alert@mail.example.net>",
        "Reply-To: desk@replies.example.net",
    ]
    assert "DKIM-Signature: d=mail.example.net" in lines


def test_the_version_that_a_reader_gets_is_the_text():
    extract = read_mail(recent_mail.phishing())

    assert (extract.text, extract.alternative) == (f"{PITCH}\nOpen", "")


def test_another_version_is_read_if_the_shown_one_has_no_word():
    raw = multipart(b"\n" + CHAT.encode(), b"Content-Type: text/html\n\n<img>", kind=b"alternative")

    assert read_mail(raw).alternative == CHAT


def test_links_in_plain_text_are_listed_once():
    raw = b"\nSee https://a.example.com/x, (www.example.net) or <https://a.example.com/x>."

    assert read_mail(raw).links == ["a.example.com/x", "www.example.net"]


def test_many_links_to_one_host_do_not_crowd_out_another():
    links = [f"https://example.com/{n}" for n in range(200)] + ["https://example.net/buy"]

    assert "example.net/buy" in read_mail(" ".join(links).encode()).links


@pytest.mark.parametrize(
    ("written", "seen", "disguises"),
    [
        ("pa\u200bss\u00adword", "password", ["invisible"]),
        ("𝐅𝐫𝐞𝐞 ｃａｓｈ", "Free cash", ["styled"]),
        ("Pаypаl Οffer", "Paypal Offer", ["look-alike"]),
        ("cкидкa", "скидка", ["look-alike"]),
        ("сор and copy, 5 μm", "сор and copy, 5 μm", []),
        ("cafe\u0301\u00a0au\u2003lait", "café au lait", []),
        ("ʏᴏᴜʀ ᴘᴀꜱꜱᴡᴏʀᴅ ɪꜱ ғʀᴇᴇ", "your password is free", ["styled"]),
        ("🅵🆁🅴🅴 ⓒⓐⓢⓗ lɑter", "FREE cash later", ["styled"]),
        ("Ꭺpple ꓓeal сору nօw", "Apple Deal copy now", ["look-alike"]),
        ("ﬁne Acme™, ılık, ɗaya, Привет", "fine Acme™, ılık, ɗaya, Привет", []),
        ("your \u202e(yadot) drowssap\u202c ends", "your password (today) ends", ["reversed"]),
        ("\u202eשלום\u202c", "שלום", []),
        ("Вaш aккaунт зaблoкирoвaн", "Ваш аккаунт заблокирован", ["look-alike"]),
        ("Жду SMSку, дякую, менi", "Жду SMSку, дякую, менi", []),
        ("TNFα, NFκB, tamaziɣt", "TNFα, NFκB, tamaziɣt", []),
        ("注文番号１２３、ＡＢＣ株式会社", "注文番号123、ABC株式会社", []),
        ("\U0001f17f\ufe0f 5 \u2113, 1ᵉʳ", "P 5 l, 1er", []),
        ("ᵛᵉʳⁱᶠʸ ʸᵒᵘʳ ᵐᵃⁱˡ", "verify your mail", ["styled"]),
        ("s\u20dda\u20ddl\u0489e", "sale", []),
        ("s\u0336a\u0336l\u0336e\u0336", "sale", []),
    ],
)
def test_disguised_words_read_as_they_look(written, seen, disguises):
    extract = read_mail(f"Subject: {written}\n\n{written}".encode())

    assert (extract.subject, extract.text, extract.disguises) == (seen, seen, disguises)


NOISE = base64.encodebytes(random.Random(0).randbytes(400)).decode()
UU_LINE = binascii.b2a_uu(bytes(range(45)), backtick=True).decode()


@pytest.mark.parametrize(
    ("blob", "kind"),
    [
        (f"-----BEGIN PGP MESSAGE-----\n\n{NOISE}=Ab1c\n-----END PGP MESSAGE-----", "pgp-message"),
        (
            f"> -----BEGIN PGP SIGNATURE-----\n> Version: 2\n>\n> {NOISE[:64]}\n"
            "> Ab1c\n> =Ab1c\n> -----END PGP SIGNATURE-----",
            "pgp-signature",
        ),
        (NOISE, "base64"),
        (NOISE.replace("\n", ""), "base64"),
        (
            f"begin 644 a.png\n{UU_LINE * 3}`\nend",
            "uuencode",
        ),
    ],
)
@pytest.mark.parametrize("start", ["\n", "Content-Type: text/html\n\n<pre>"])
def test_a_blob_gives_a_trait_and_no_words(start, blob, kind):
    blob = html.escape(blob).replace("\n", "<br>") if "html" in start else blob

    extract = read_mail(f"{start}Before\n{blob}\nAfter".encode())

    assert (extract.text.replace(">", "").split(), extract.blobs) == (["Before", "After"], [kind])


def test_prose_cannot_hide_between_armour_marks():
    raw = f"\n-----BEGIN PGP MESSAGE-----\n\n{PITCH}\n-----END PGP MESSAGE-----"

    assert PITCH in read_mail(raw.encode()).text


def test_an_extract_of_the_first_format_stays_readable():
    packed = bytes.fromhex(
        "28b52ffd203ad1010083a77375626a656374a26869a474657874a474657874ab617474"
        "6163686d656e74739192a5612e706466af6170706c69636174696f6e2f706466"
    )

    assert unpack(packed) == Extract(
        subject="hi", text="text", attachments=[Attachment("a.pdf", "application/pdf")]
    )


FRAGMENTS = [
    *(b"\n", b"\n\n", b"\r", b" ", b"--b\n", b"--b--", b"From ", b"From: ", b"Subject: ", b"\0"),
    *(b"Content-Type: text/html", b"Content-Type: message/rfc822\n\n", b"; charset=", b"utf-7"),
    *(b"Content-Type: multipart/alternative; boundary=b\n\n", b"; name*=", b"; name=", b"'"),
    *(b"Content-Transfer-Encoding: base64\n", b"=?utf-7?q?+2AA-?=", b"=?utf-16?b?", b"?="),
    *(b"<p hidden>", b"</p>", b"<!--", b"<a href='//", b"&#", b"\xff", b"\xed\xa0\x80", b"://"),
    *(b"Authentication-Results: mx; dkim=pass header.d=", b"Received: ", b"X-Other: "),
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4), max_size=40).map(b"".join))
def test_any_bytes_give_an_extract_that_can_be_stored(raw):
    extract = read_mail(raw, "mx")

    assert unpack(pack(extract)) == extract
    assert "\0" not in extract.subject + extract.sender + extract.text + extract.header


@pytest.mark.parametrize("words", [3, 300])
def test_any_damaged_byte_of_a_packed_extract_is_noticed_or_harmless(words):
    extract = Extract(subject="Minutes", text=" ".join(f"item{n % 9}" for n in range(words)))
    packed = pack(extract)

    for place in range(len(packed)):
        for byte in range(256):
            with suppress(DamagedError):
                assert unpack(packed[:place] + bytes([byte]) + packed[place + 1 :]) == extract

    assert unpack(packed) == extract
