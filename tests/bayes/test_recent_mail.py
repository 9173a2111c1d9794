import pytest

from spamd.mail.reading import read_mail
from tests.support import recent_mail
from tests.support.lessons import TOKENIZER, model_of, probability, taught, tokens_of
from tests.support.recent_mail import CHAT, PITCH, compose

STRANGER = "Desk <desk@unknown.example>"


@pytest.fixture(scope="module")
def model():
    spam, ham = (map(kind, range(56)) for kind in (recent_mail.spam, recent_mail.ham))
    return model_of(taught(spam, True) + taught(ham, False))


def spellings(raw, view):
    return {token.text for token in TOKENIZER.spell(read_mail(raw)) if token.view == view}


def from_stranger(**content):
    return compose(STRANGER, "Hello", **content)


@pytest.mark.parametrize("kind", recent_mail.SPAM_KINDS)
def test_each_kind_of_spam_is_tagged(model, kind):
    assert probability(model, kind(500)) > 0.9


@pytest.mark.parametrize("kind", recent_mail.HAM_KINDS)
def test_each_kind_of_ham_passes(model, kind):
    assert probability(model, kind(500)) < 0.1


def test_kilobytes_of_provider_fields_do_not_crowd_out_sender_and_subject():
    raw = recent_mail.phishing()
    assert raw.index(b"\r\nFrom: ") > 8000
    header = spellings(raw, "header")
    assert {"from:alert@mail.example.net", "Action required"} <= header
    assert len(header) < 200


def test_sender_reply_to_and_link_domains_are_tokens():
    html = '<a href="https://a1b2.shop.example/x">Open</a>'
    header = spellings(from_stranger(html=html, reply_to="me@elsewhere.example"), "header")
    assert {"unknown example", "elsewhere example", "link:shop.example"} <= header


def test_links_below_a_national_registry_keep_their_own_name():
    raw = from_stranger(plain="https://www.example.co.uk/a")
    assert "link:example.co.uk" in spellings(raw, "header")


def test_attachment_names_and_types_are_tokens():
    raw = from_stranger(plain="See file", attachment=("Pay slip.ISO", "application/x-iso", b"1"))
    assert {"file:pay_slip.iso", "file:*.iso", "part:application/x-iso"} <= spellings(raw, "header")


@pytest.mark.parametrize(
    ("bad", "good", "only"),
    [
        ("pills", "library", lambda name, n: {"html": f'<img src="https://{n}.{name}.example/">'}),
        ("pills", "library", lambda name, n: {"plain": f"https://{n}.{name}.example/{n}"}),
        ("gif", "png", lambda name, n: {"attachment": (f"{n}.{name}", f"image/{name}", b"1")}),
    ],
    ids=["remote image", "link", "attached image"],
)
def test_mail_that_is_only_a_link_or_an_image_can_be_told_apart(bad, good, only):
    spam, ham = ([from_stranger(**only(name, n)) for n in range(51)] for name in (bad, good))
    model = model_of(taught(spam[1:], True) + taught(ham[1:], False))
    assert probability(model, spam[0]) > 0.9
    assert probability(model, ham[0]) < 0.1


def test_an_innocent_plain_part_does_not_excuse_the_html():
    words = spellings(from_stranger(plain=CHAT, html=f"<p>{PITCH}</p>"), "word")
    assert words == spellings(from_stranger(html=f"<p>{PITCH}</p>"), "word")


def test_the_plain_part_is_read_if_the_html_shows_no_text():
    raw = from_stranger(plain=PITCH, html='<img src="https://unknown.example/offer.png">')
    assert "your password" in spellings(raw, "word")


def test_hidden_text_counts_only_as_a_disguise():
    raw = recent_mail.hidden_padding()
    assert "budget," not in spellings(raw, "word")
    assert "disguise:hidden" in spellings(raw, "header")


def test_invisible_and_look_alike_characters_hide_no_word():
    raw = recent_mail.disguised()
    assert {"urgent", "account", "password"} <= spellings(raw, "word")
    assert {"disguise:invisible", "disguise:look-alike"} <= spellings(raw, "header")


@pytest.mark.parametrize("where", ["{pitch}\n{padding}", "{padding}\n{pitch}"])
def test_innocent_padding_does_not_save_a_known_pitch(model, where):
    padding = " ".join(read_mail(recent_mail.ham(n)).text for n in (1, 2))
    text = where.format(pitch=PITCH, padding=padding)
    assert probability(model, compose("Win <win@promo.example.net>", "Hello", plain=text)) > 0.9


def test_reworded_text_without_spaces_is_recognised(model):
    offer = from_stranger(plain="欢迎来电咨询本公司，各类发票优惠代开，价格低廉")
    note = from_stranger(plain="資料をご確認ください、会議は木曜日に変更になりました")
    assert probability(model, offer) > 0.5 > probability(model, note)


def test_the_delivered_copy_has_the_tokens_of_the_one_that_arrived():
    raw = recent_mail.newsletter()
    added = (
        b"Return-Path: <news@example.com>\r\nDelivered-To: office@example.org\r\n"
        b"Received: from mx.example.org by store.example.org with LMTP\r\n"
        b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9.9\r\nX-Rspamd-Score: 15\r\nX-UID: 7\r\n"
    )
    delivered = (added + raw).replace(b"\r\n", b"\n")
    assert tokens_of(delivered).ids.tolist() == tokens_of(raw).ids.tolist()
