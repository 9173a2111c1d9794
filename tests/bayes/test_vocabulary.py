import sys

import pytest

from spamd.bayes.features import Vocabulary
from spamd.bayes.tokenizer import Tokenizer
from spamd.errors import SettingsError
from spamd.mail.reading import read_mail
from spamd.settings.schema import ScorerSettings


@pytest.fixture
def listing(tmp_path):
    def vocabulary(content, **options):
        path = tmp_path / "stop-words.txt"
        path.write_bytes(content)
        return Vocabulary(ScorerSettings(stop_words=path, **options))

    return vocabulary


def test_by_default_text_stays_as_it_is():
    vocabulary = Vocabulary(ScorerSettings())

    assert vocabulary.rewrite("The mice\n ran.") == "The mice\n ran."
    assert vocabulary.fingerprint == ""


def test_listed_words_go_whatever_their_case_and_punctuation(listing):
    vocabulary = listing(b"the\nExampleCorp\ndon't\n")

    assert vocabulary.rewrite("THE theme, (examplecorp) don’t Stays!") == "theme, Stays!"


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffthe\r\nfür\r\n\r\n".encode(),
        "# articles, offer\nthe  # this too\n für".encode(),
        '"the","für"'.encode(),
        "the\nfür\n".encode("utf-16"),
    ],
)
def test_list_is_read_as_people_save_it(listing, content):
    assert listing(content).rewrite("the offer für") == "offer"


def test_words_take_their_dictionary_form_but_prices_and_links_stay():
    vocabulary = Vocabulary(ScorerSettings(lemmatise="en"))
    link = "https://example.com/Offers/0123456789/abcdefghij"

    assert vocabulary.rewrite(f"Mice were running, $100 {link}") == f"mouse be run $100 {link}"


def test_listed_lemma_stops_all_its_forms(listing):
    assert listing(b"be", lemmatise="en").rewrite("prices were low") == "price low"


def test_tokenizer_counts_the_forms_of_a_word_as_one():
    tokenizer = Tokenizer(ScorerSettings(lemmatise="en"))

    one, many = (tokenizer.tokenize(read_mail(raw)) for raw in (b"\nmouse", b"\nMice!"))

    assert one.words(pairs=False).tolist() == many.words(pairs=False).tolist() != []


def test_fingerprint_changes_with_the_words_and_not_with_their_layout(listing):
    fingerprint = listing(b"the\nof\n").fingerprint

    assert listing(b"# common\nOf, the").fingerprint == fingerprint
    assert listing(b"the\n").fingerprint != fingerprint
    assert listing(b"the\nof\n", lemmatise="en").fingerprint != fingerprint


def test_missing_list_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"scorer\.stop_words: .*absent: No such file"):
        Vocabulary(ScorerSettings(stop_words=tmp_path / "absent"))


def test_list_in_another_encoding_is_refused_rather_than_misread(listing):
    with pytest.raises(SettingsError, match="is not UTF-8"):
        listing("für alle".encode("latin-1"))


def test_unknown_language_is_named():
    with pytest.raises(SettingsError, match="no dictionary for 'english'; write a language code"):
        Vocabulary(ScorerSettings(lemmatise="english"))


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplemma", None)

    with pytest.raises(SettingsError, match=r"pip install '\.\[lemmas\]'"):
        Vocabulary(ScorerSettings(lemmatise="de"))
