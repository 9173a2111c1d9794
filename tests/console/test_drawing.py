"""The arithmetic of the charts, and the wording of values."""

import re
from collections import Counter
from datetime import timedelta

import pytest

from spamd.bayes.scoring import Clue
from spamd.bayes.tokenizer import Tokenizer
from spamd.console import overview, wording
from spamd.history.tables import position_among_bands
from spamd.mail.reading import read_mail
from spamd.settings.schema import PolicySettings, ScorerSettings


def test_bars_stack_to_the_scale_of_their_axis():
    columns = [Counter(ham=150, spam=150), Counter()]

    chart = overview.verdicts_over_time([0, 86_400], columns, timedelta(days=1))

    assert [level.label for level in chart.levels] == ["0", "150", "300"]
    assert [bar.segments for bar in chart.bars] == [[("ham", 50), ("spam", 0)], []]


def test_threshold_is_drawn_between_the_scores_that_it_parts():
    sums = [
        (int(position_among_bands(p)), name, 1) for p, name in ((0.7, "unsure"), (0.97, "spam"))
    ]

    chart = overview.score_distribution(sums, PolicySettings())

    unsure, spam = (bar for bar in chart.bars if bar.segments)
    assert unsure.left + unsure.width < chart.thresholds[0].place < spam.left


def test_deciding_words_are_marked_whole_and_pieces_anywhere():
    word, pair = Clue("word", "win", 1, 9, 0), Clue("word", "act now", 2, 9, 0)
    piece = Clue("piece", "ter ", -3, 0, 9)
    text = "win winter terms act\nnow"

    stretches = wording.highlighted(text, [word, pair, piece])

    assert [s for s in stretches if s[1]] == [("win", word), ("ter", piece), ("act\nnow", pair)]
    assert "".join(stretch for stretch, _ in stretches) == text


def test_every_word_that_the_tokenizer_spells_is_found_again_in_its_text():
    head = b"From: Sales <Sales@Example.net>\r\nMessage-ID: <17.A9@example.net>\r\n\r\n"
    extract = read_mail(head + b"Click HERE, and win $100!")
    spelled = [
        token for token in Tokenizer(ScorerSettings()).spell(extract) if token.view != "piece"
    ]
    # Traits such as `from:ADDRESS` describe the message, and do not stand in it.
    words = [token for token in spelled if not re.search(r":\S", token.text)]

    assert {token.view for token in words} == {"header", "word"}
    for token in words:
        text = extract.header if token.view == "header" else extract.text
        marks = wording.highlighted(text, [Clue(token.view, token.text, 1, 1, 0)])
        assert any(clue for _, clue in marks), token


def test_invisible_characters_are_spelled_out_and_line_breaks_kept():
    assert wording.harmless("a\u202eb\r\nc\xa0d\udcff") == "a\\u202eb\nc d\\udcff"


@pytest.mark.parametrize(
    ("value", "shown"), [(0.99996, ">0.999"), (1e-9, "<0.001"), (0.5, "0.500"), (1.0, "1.000")]
)
def test_probability_is_never_rounded_to_certainty(value, shown):
    assert wording.probability(value) == shown
