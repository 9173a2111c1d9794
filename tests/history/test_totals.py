"""The charts' figures agree with what a search of the same span lists."""

from collections import Counter
from itertools import pairwise
from random import Random

from spamd.history.archivist import append, delete_user
from spamd.history.recorder import Record
from spamd.history.search import Query
from spamd.history.tables import END_OF_TIME, HOUR
from spamd.history.totals import by_band, by_verdict

START = 500_000 * HOUR


def made_up(moment, random):
    verdict, cause = random.choice(["ham", "spam"]), random.choice([None] * 9 + ["it is down"])
    recipient = random.choice(["a@example.com", "b@example.com"])
    facts = verdict, random.random(), "delivered", None, "smtp", None, None, "", 0, "", ""
    return Record(moment, f"{moment:x}", *facts, [recipient], cause=cause)


def test_any_span_is_counted_exactly_also_after_a_user_is_deleted(settings, database, history):
    random = Random(0)
    moments = {START + HOUR, *(START + random.randrange(6 * HOUR) for _ in range(300))}
    with database.writing() as connection:
        append(connection, [made_up(moment, random) for moment in sorted(moments)], settings)
        delete_user(connection, "b@example.com")
    edges = [*(START + round(hours * HOUR) for hours in (0.2, 0.5, 1, 2, 4.5, 5.25)), END_OF_TIME]

    def listed(**span):
        return Counter(
            e.verdict for v in ("ham", "spam") for e in history.search(Query(verdict=v, **span))
        )

    assert by_verdict(database, edges) == [listed(since=a, before=b) for a, b in pairwise(edges)]
    assert sum(n for *_, n in by_band(database, edges[0])) == listed(since=edges[0]).total() > 100
