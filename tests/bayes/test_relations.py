import pytest

from spamd.bayes.relations import TRAITS, relations_of
from spamd.mail.reading import read_mail
from tests.support.lessons import TOKENIZER

TEXT = "Your order has left our warehouse, and should reach you on Thursday. " * 2
IN_GOOD_ORDER = {
    "From": "Garden Shop <orders@mail.garden.example>",
    "To": "office@example.org",
    "Subject": "Your order",
    "Message-ID": "<1@out.garden.example>",
}


def message(text=TEXT, **fields):
    fields = IN_GOOD_ORDER | {name.replace("_", "-"): value for name, value in fields.items()}
    header = "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
    return read_mail(f"{header}Content-Type: text/plain; charset=utf-8\n\n{text}\n".encode())


def traits(extract):
    return dict(zip(TRAITS, relations_of(extract).values, strict=True))


@pytest.mark.parametrize(
    ("fields", "trait", "value"),
    [
        ({}, "reply-to", "none"),
        ({"Reply_To": "help@garden.example"}, "reply-to", "own"),
        ({"Reply_To": '"help@garden.example" <me@other.example>'}, "reply-to", "other"),
        ({}, "message-id", "own"),
        ({"To": "undisclosed-recipients:;"}, "to", "none"),
        ({"DKIM_Signature": "v=1; d=garden.example; b=x"}, "signer", "own"),
        ({"DKIM_Signature": "v=1; d=garden.example.net; b=x"}, "signer", "other"),
        ({}, "name", "in-domain"),
        ({"From": "Hôtel <desk@hotel.example>"}, "name", "in-domain"),
        ({"From": "Big Bank <bank@garden.example>"}, "name", "in-mailbox"),
        ({"From": "Big Bank <x@garden.example>"}, "name", "unrelated"),
        ({"From": "a@shop.example.co.uk"}, "suffix", "co.uk"),
        ({"From": "a@one.co.uk", "Reply_To": "a@two.co.uk"}, "reply-to", "other"),
        ({"Subject": "RE: order"}, "reply", "pretended"),
        ({"Subject": "Re: order", "In_Reply_To": "<2@example.org>"}, "reply", "yes"),
        ({"text": "https://www.garden.example/a https://other.example/"}, "links", "both"),
        ({"text": "https://garden.example@other.example/"}, "links", "other"),
    ],
)
def test_a_trait_says_how_two_parts_of_a_message_agree(fields, trait, value):
    assert traits(message(**fields))[trait] == value


def test_traits_are_tokens_alone_and_in_pairs():
    spelled = {token.text for token in TOKENIZER.spell(message()) if token.view == "relation"}
    assert {
        "name:in-domain",
        "message-id:own name:in-domain",
        "sender:orders@mail.garden.example",
    } <= spelled
    assert len(spelled) == len(TRAITS) * (len(TRAITS) + 1) // 2 + 1


def test_another_firm_that_sends_in_the_same_way_has_the_same_relations():
    other = message(From="Book Shop <orders@mail.books.example>", Message_ID="<7@books.example>")
    assert traits(other) == traits(message())


def test_text_that_names_no_sender_has_no_relations():
    assert not relations_of(message(From="")).values


@pytest.mark.parametrize(
    "sign",
    [
        {"To": ""},
        {"Message_ID": ""},
        {"Reply_To": "me@other.example"},
        {"Subject": "Re: your order"},
        {"Subject": "YOUR ORDER IS WAITING"},
        {"From": "** Garden Shop ** <orders@garden.example>"},
        {"From": "Garden Shop <orders@invalid>"},
        {"From": "Big Bank <x@other.example>", "text": f"{TEXT} https://third.example/"},
        {"text": "https://garden.example/"},
        {"text": f"{TEXT} http://192.0.2.7/"},
    ],
)
def test_a_warning_sign_costs_good_faith(sign):
    linked = message(f"{TEXT} https://garden.example/")
    faiths = [relations_of(each).good_faith for each in (message(), linked, message(**sign))]
    assert faiths[0] > faiths[1] > faiths[2]


def test_a_delivery_report_keeps_its_good_faith_unless_it_has_a_link():
    report = {"From": "MAILER-DAEMON@mailhub", "Message_ID": ""}
    assert relations_of(message(**report)).good_faith == 1
    assert relations_of(message(f"{TEXT} https://other.example/", **report)).good_faith == 0
