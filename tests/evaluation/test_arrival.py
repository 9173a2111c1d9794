import pytest

from spamd.evaluation.corpus import arrival_order
from spamd.mailboxes.flags import arrival_time, stored_header

NOON = 1_700_049_600  # 15 November 2023, in UTC
SPAM, HAM = True, False


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Date: Wed, 15 Nov 2023 13:00:00 +0100", NOON),
        (
            "Received: from a.example; by mx.example;\n\tWed, 15 Nov 2023 12:00:00 +0000 (UTC)\n"
            "Received: by a.example; Mon, 1 Jan 1990 00:00:00 +0000\n"
            "Date: Fri, 1 Jan 2038 00:00:00 +0000",
            NOON,
        ),
        ("Received: by mx.example\nDate: 15 Nov 2023 12:00 GMT", NOON),
        ("Date: yesterday", None),
        ("Date: 1 Jan 99999999999999999999 00:00 +0000", None),
        ("Subject: undated", None),
    ],
)
def test_own_server_is_believed_before_the_sender(header, expected):
    assert (
        arrival_time(stored_header(f"{header}\n\nDate: 1 Jan 2001 00:00 +0000\n".encode()))
        == expected
    )


def test_dated_mail_comes_in_order_of_time():
    assert arrival_order([SPAM, SPAM, HAM, HAM], [30, 10, 40, 20]) == [1, 3, 0, 2]


@pytest.mark.parametrize("time", [None, NOON])
def test_classes_are_spread_evenly_where_time_cannot_tell(time):
    labels = [SPAM] * 2 + [HAM] * 4

    assert arrival_order(labels, [time] * 6) == [2, 0, 3, 4, 1, 5]


def test_undated_mail_is_spread_among_the_dated():
    labels = [SPAM] * 2 + [HAM] * 4

    assert arrival_order(labels, [None, None, 4, 3, 2, 1]) == [5, 0, 4, 3, 1, 2]
