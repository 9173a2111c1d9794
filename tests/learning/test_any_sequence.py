"""Whatever is taught, corrected, forgotten and undone, the model stays true to the ledger."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.host import HAM, SPAM, Host, identity_of

MESSAGES = SPAM[:4] + HAM[:4]
messages = st.lists(st.sampled_from(range(len(MESSAGES))), min_size=1, max_size=4)
users = st.sampled_from([None, None, None, "sales", "support"])
steps = st.one_of(
    st.tuples(st.just("teach"), messages.map(lambda chosen: chosen[:1]), st.booleans(), users),
    st.tuples(st.just("teach"), messages, st.booleans(), users),
    st.tuples(st.just("forget"), messages, users),
    st.tuples(st.just("undo"), st.integers(0, 20)),
)


class Run:
    """Takes each step on a real host, and on a plain list of (batch, user, message, label)."""

    def __init__(self, host):
        self.host = host
        self.lessons = []

    def standing(self):
        return {(user, number): is_spam for _, user, number, is_spam in self.lessons}

    def teach(self, numbers, is_spam, user):
        chosen = [MESSAGES[number] for number in numbers]
        taught = self.host.append(**{"spam" if is_spam else "ham": chosen}, user=user)
        # Single lessons for the site are left unrebuilt, so that they pile up.
        if taught.bulk or user:
            self.host.teacher.update_model()
        for number in numbers:
            if self.standing().get((user, number)) != is_spam:
                self.lessons.append((taught.batch, user, number, is_spam))

    def forget(self, numbers, user):
        self.host.forget(*(MESSAGES[number] for number in numbers), user=user)
        self.lessons = [
            lesson
            for lesson in self.lessons
            if not (lesson[2] in numbers and user in (None, lesson[1]))
        ]

    def undo(self, choice):
        if self.lessons:
            batch = self.lessons[choice % len(self.lessons)][0]
            self.host.undo(batches=[batch])
            self.lessons = [lesson for lesson in self.lessons if lesson[0] != batch]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_counts_always_equal_a_recount_of_the_ledger(kind, request, tmp_path_factory):
    server = request.getfixturevalue("postgres") if kind == "postgres" else None

    @settings(max_examples=12)
    @given(st.lists(steps, min_size=6, max_size=14))
    def check(sequence):
        with Host(tmp_path_factory.mktemp(kind), server and server.new_database()) as host:
            run = Run(host)
            for name, *arguments in sequence:
                getattr(run, name)(*arguments)
                assert stored_labels(host) == run.standing()
                host.assert_counts_match_ledger()

            host.retrain()
            with Host(tmp_path_factory.mktemp("direct")) as direct:
                for (user, number), is_spam in run.standing().items():
                    direct.append(**{"spam" if is_spam else "ham": [MESSAGES[number]]}, user=user)
                direct.retrain()
                assert host.rows().tobytes() == direct.rows().tobytes()

    check()


def stored_labels(host):
    numbers = {identity_of(raw): number for number, raw in enumerate(MESSAGES)}
    return {
        (scope or None, numbers[identity]): is_spam
        for scope, labels in host.labels().items()
        for identity, is_spam in labels.items()
    }
