import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd.mail.extract import Attachment, Extract
from tests.support.lessons import TOKENIZER

TEXTS = st.text(st.sampled_from("ab AB\n\t.@1é語") | st.characters(codec="utf-8"), max_size=60)
EXTRACTS = st.builds(
    Extract,
    subject=TEXTS,
    sender=TEXTS,
    header=TEXTS,
    text=TEXTS | TEXTS.map(lambda text: text * 300),
    alternative=TEXTS,
    links=st.lists(TEXTS, max_size=3),
    attachments=st.lists(st.builds(Attachment, TEXTS, TEXTS), max_size=2),
)


def spellings(view, **fields):
    return {token.text for token in TOKENIZER.spell(Extract(**fields)) if token.view == view}


def ids(**fields):
    return set(TOKENIZER.tokenize(Extract(**fields)).ids.tolist())


@given(EXTRACTS)
def test_spelling_gives_exactly_the_tokens_that_are_scored(extract):
    scored = TOKENIZER.tokenize(extract).ids.tolist()
    assert scored == sorted(token.id for token in TOKENIZER.spell(extract))
    assert scored == sorted(set(scored))


@given(TEXTS, TEXTS)
def test_a_word_has_the_same_id_wherever_it_stands(before, after):
    alone = TOKENIZER.tokenize(Extract(text="bargain")).words(pairs=False).item()
    assert alone in ids(text=f"{before} bargain {after}")


def test_the_word_view_holds_words_and_adjacent_pairs_in_lower_case():
    found = spellings("word", subject="Cheap", text="PILLS\t now")
    assert found == {"cheap", "pills", "now", "cheap pills", "pills now"}


def test_pieces_keep_case():
    assert not spellings("piece", text="BARGAINS TODAY") & spellings("piece", text="bargains today")


def test_a_word_in_the_header_is_another_token_than_in_the_text():
    assert not ids(header="bargain") & ids(text="bargain")


def test_serial_numbers_in_the_header_count_by_their_shape():
    first, second, other = (ids(header=f"Message-ID: <{n}@a.example>") for n in (123, 987, 12345))
    assert first == second != other


def test_an_empty_message_has_no_tokens():
    assert not ids()


@pytest.mark.parametrize("where", ["{pitch} {padding}", "{padding} {pitch}"])
def test_both_ends_of_a_long_text_are_read(where):
    text = where.format(pitch="cheap pills", padding="minutes of the meeting " * 1000)
    assert "cheap pills" in spellings("word", text=text)


def test_the_largest_message_has_a_bounded_number_of_tokens():
    words = " ".join(chr(0x4E00 + n) for n in range(16_000))
    files = [Attachment(words[n : n + 200], "image/png") for n in range(50)]
    found = ids(
        subject=words[:500], sender=words[:500], header=words, text=words, attachments=files
    )
    assert 1000 < len(found) < 7000


def test_ids_fit_a_signed_sql_integer():
    assert max(ids(header="To: office", text="a few words of text")) < 2**63


def test_the_month_in_which_a_lesson_was_sent_is_no_evidence():
    march, july = (ids(header=f"Date: Tue, 03 {month} 2026 09:01") for month in ("Mar", "Jul"))
    assert march == july
