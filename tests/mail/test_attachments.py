import base64
import faulthandler
import os
import signal
import time

import pytest

from spamd.mail.body import LITTLE_TEXT_CHARS
from spamd.mail.reading import read_mail
from tests.support.pdf import packed_spaces, pdf

PITCH = "Renew your café subscription"
PAGE = f'<html><p>{PITCH}<p hidden>salt</p><a href="https://example.org/a"></a>'
DRAWING = (
    f'<svg xmlns="http://www.w3.org/2000/svg"><a href="https://example.org/a"><text>{PITCH}</text>'
)
INVITATION = (
    'BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:7\r\nDESCRIPTION;ALTREP="cid:1":Renew your café sub\r\n'
    " scription\r\nURL:https://exam\r\n ple.org/a\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
)
OPAQUE = "application/octet-stream"


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    """A busy machine must not cost a test its PDF."""
    monkeypatch.setattr("spamd.mail.pdf.PDF_SECONDS", 30)


def attached(*files: tuple[str, str, bytes], text: str = "", kind: str = "mixed") -> bytes:
    raw = f"Content-Type: multipart/{kind}; boundary=b\n\n--b\n\n{text}\n"
    for content_type, name, data in files:
        raw += f"--b\nContent-Type: {content_type}" + f'; name="{name}"' * bool(name)
        raw += f"\nContent-Transfer-Encoding: base64\n\n{base64.encodebytes(data).decode()}"
    return f"{raw}--b--".encode()


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("content_type", "name", "content"),
    [
        (OPAQUE, "a.HTM", PAGE),
        ("text/plain", "a.shtml. ", PAGE),
        ("application/pdf", "a.pdf", PAGE),
        (OPAQUE, "", PAGE),
        (OPAQUE, "a", f"<center>{PAGE}"),
        ("text/xml", "a.xml", DRAWING),
        ("image/svg+xml", "", DRAWING),
        ("image/png", "a.svg", DRAWING),
        (OPAQUE, "a", f'<?xml version="1.0"?>{DRAWING}'),
        ("text/calendar", "", INVITATION),
        (OPAQUE, "a.ics", INVITATION),
    ],
)
def test_an_attachment_that_carries_the_pitch_is_read(content_type, name, content, codec):
    extract = read_mail(attached((content_type, name, content.encode(codec))))

    assert (extract.text, extract.links) == (PITCH, ["example.org/a"])


@pytest.mark.parametrize(
    "start", ["<meta charset=koi8-r>", '<?xml version="1.0" encoding="koi8-r"?><svg><text>']
)
def test_an_attachment_may_declare_its_own_encoding(start):
    assert read_mail(attached((OPAQUE, "a.svg", f"{start}Приз".encode("koi8-r")))).text == "Приз"


@pytest.mark.parametrize(("content_type", "name"), [("message/rfc822", ""), (OPAQUE, "a.EML")])
def test_a_message_is_read_though_it_is_attached_in_base64(content_type, name):
    inner = attached((OPAQUE, "a.html", PAGE.encode()))

    extract = read_mail(attached((content_type, name, attached((content_type, name, inner)))))

    assert (extract.text, extract.links) == (PITCH, ["example.org/a"])
    assert extract.attachments[-1].is_enclosed


def test_an_invitation_is_shown_though_it_is_sent_as_another_version_of_the_text():
    calendar = b"DESCRIPTION:One\\, two\\nthree \xc3\r\n \xa9\r\nX-ALT-DESC:<p>four</p>"

    raw = attached(("text/calendar", "", calendar), text="Invited", kind="alternative")

    assert read_mail(raw).text.split() == ["Invited", "One,", "two", "three", "é", "four"]


@pytest.mark.parametrize(
    ("content_type", "name", "data", "is_program"),
    [
        (OPAQUE, "notes.pdf.exe", b"x", True),
        ("application/pdf", "notes.pdf" + " " * 300 + ".S\u200bCR. .", b"x", True),
        ("image/png", "photo.png", b"MZ\x90\0", True),
        (OPAQUE, "", b"\x7fELF", True),
        ("text/csv", "countries.csv", b"MZ,Mozambique", False),
        ("text/plain", "log of example.com", b"x", False),
        ("application/pdf", "Invoice from example.com", b"%PDF-1.4", False),
        (OPAQUE, "Invoice from example.com", b"%PDF-1.4", False),
        ("application/pgp-keys", "jo@example.com", b"x", False),
        (OPAQUE, "example.com", b"x", True),
        ("application/x-msdownload", "notes.exe.docx", b"PK", False),
    ],
)
def test_programs_are_known_by_name_or_content(content_type, name, data, is_program):
    [attachment] = read_mail(attached((content_type, name, data))).attachments

    assert (attachment.kind == "program") == is_program


def test_a_reversed_name_is_kept_as_it_would_be_saved_even_behind_many_others():
    files = [("image/png", f"{n}.png", b"x") for n in range(99)] + [(OPAQUE, "a\u202efdp.zip", b"")]

    first = read_mail(attached(*files)).attachments[0]

    assert (first.name, first.is_reversed) == ("afdp.zip", True)


@pytest.mark.parametrize(
    ("content_type", "name"), [("application/pdf", ""), (OPAQUE, "a.dat"), ("text/plain", "a")]
)
def test_of_a_pdf_no_digit_and_no_path_of_a_link_is_kept(content_type, name):
    page = "Refund 499.99 to account 12345678 at https://example.net/secret"
    data = pdf([page], link="https://example.org/secret")

    extract = read_mail(attached((content_type, name, data)))

    assert extract.text == "Refund 000.00 to account 00000000 at"
    assert extract.links == ["example.org", "example.net"]


def test_only_the_first_pages_of_a_pdf_are_read():
    data = pdf(["one", "two", "three", "four"])

    assert read_mail(attached((OPAQUE, "a.pdf", data))).text == "one two three"


@pytest.mark.parametrize(("text", "is_opened"), [("word ", False), ("\u200b\n    ", True)])
def test_a_pdf_is_opened_only_if_there_is_little_other_text(text, is_opened):
    raw = attached((OPAQUE, "a.pdf", pdf(["refund"])), text=f"x{text * LITTLE_TEXT_CHARS}x")

    assert ("refund" in read_mail(raw).text) == is_opened


@pytest.mark.parametrize(
    "failure", [lambda _: os.kill(os.getpid(), signal.SIGKILL), lambda _: time.sleep(60)]
)
def test_a_crash_or_hang_of_the_pdf_library_costs_only_that_attachment(monkeypatch, failure):
    monkeypatch.setattr("spamd.mail.pdf._parse_pdf", failure)
    monkeypatch.setattr("spamd.mail.pdf.PDF_SECONDS", 0.2)

    extract = read_mail(attached((OPAQUE, "a.pdf", pdf(["refund"])), text="See the file"))

    assert (extract.text, extract.attachments[0].name) == ("See the file", "a.pdf")


def test_a_damaged_pdf_and_one_that_unpacks_to_a_gigabyte_give_no_text():
    os.register_at_fork(after_in_child=faulthandler.disable)  # or the abort is reported as ours
    bomb = pdf([packed_spaces(10**9)])

    raw = attached((OPAQUE, "a.pdf", b"%PDF-1.4 junk"), (OPAQUE, "b.pdf", bomb), text="See")

    assert read_mail(raw).text == "See"
