"""Keep the site's model in the database true to the ledger.

A single lesson is counted at once, on top of the model. Its effect depends on what came before it,
so it is provisional until a rebuild computes the model afresh from the whole ledger. Other writers
carry on during a rebuild, and until its last short transaction the old model stays whole.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace
from sqlalchemy import Connection

from spamd.bayes.model import Model
from spamd.bayes.tokenizer import AT_ONCE, Tokenizer
from spamd.bayes.tokens import Tokens
from spamd.bayes.training import Example, TokenSpool, learn_one
from spamd.bayes.vetting import LeftOut, rebuild_with_users
from spamd.errors import describe
from spamd.files import private_folder
from spamd.learning.lesson import AUTOMATIC_TEACHERS, UserNames
from spamd.learning.parallel import map_in_threads
from spamd.learning.traps import trap_users
from spamd.logs import log
from spamd.mail.extract import Extract, unpack
from spamd.settings.schema import Settings
from spamd.store import counts, ledger
from spamd.store.bulk import chunks
from spamd.store.database import Database, DatabaseError
from spamd.store.ledger import SITE, Label
from spamd.store.state import Rebuild, State, changing, read_state

PROVISIONAL_SHARE = 0.02
_MESSAGES_AT_ONCE = 320


def rebuild_is_due(new_lessons: int, ledger_size: int) -> bool:
    """Say whether single lessons have piled up enough since the last rebuild to call for one."""
    return new_lessons > PROVISIONAL_SHARE * ledger_size


def needs_rebuild(state: State) -> bool:
    now, then = state.summary, state.rebuild.summary
    return (
        state.rebuild_requests > 0
        or rebuild_is_due(state.new_lessons, state.rebuild.ledger_size)
        or (now.spam > 0, now.ham > 0) != (then.spam > 0, then.ham > 0)  # weights need both labels
    )


def count_lesson(model: Model, tokens: Tokens, is_spam: bool, counted_as: bool | None) -> Model:
    """Return the model with one more lesson. A message counts once, under its latest label."""
    if counted_as == is_spam:
        return model
    return model.with_changes(*learn_one(model, tokens, is_spam, counted_as))


def count_single_lessons(
    connection: Connection, state: State, tokenizer: Tokenizer, after: int
) -> None:
    """Count the site's single lessons that came `after` a given one, under the state's lock."""
    entries = ledger.single_site_lessons(connection, after)
    if not entries:
        return
    all_tokens = tokenize_stored(tokenizer, [entry.extract for entry in entries])
    ids = np.unique(np.concatenate([tokens.ids for tokens in all_tokens]))
    summary = replace(state.summary, tokenizer=tokenizer.fingerprint)
    model = before = Model.from_rows(counts.look_up(connection, ids), summary)
    for entry, tokens in zip(entries, all_tokens, strict=True):
        # It may be counted already, on a user's word.
        counted_as = counts.counted_as(connection, entry.identity)
        model = count_lesson(model, tokens, entry.is_spam, counted_as)
    if model is before:
        return
    generation = summary.generation + 1
    state.summary = replace(model.summary, generation=generation, updated_at=time.time())
    counts.save_recent(connection, model.lookup(ids), generation)
    counts.mark_counted(connection, {entry.identity: entry.is_spam for entry in entries})


def rebuild_model(settings: Settings, database: Database, tokenizer: Tokenizer) -> Model:
    """Compute the model afresh, and swap it in. The caller holds the database's rebuild lock."""
    with database.reading() as connection:
        seen = read_state(connection)
        lessons = ledger.selected(connection)
    names = UserNames(settings.users)
    labels = standing_labels(lessons, names)
    overruled = _overrule(labels[SITE], [each for each in lessons if each.scope != SITE], names)
    with TokenSpool(private_folder(settings.state_dir)) as spool:
        tokens = _tokenize_all(database, tokenizer, spool, chain(*labels.values()))
        examples = {user: _examples(theirs, tokens) for user, theirs in labels.items()}
        model, counted, reasons = rebuild_with_users(
            examples.pop(SITE), examples, tokenizer.fingerprint, trap_users(settings)
        )
    left_out: dict[int, str] = {lesson.id: LeftOut.OVERRULED for lesson in overruled}
    left_out |= {labels[user][identity].id: why for (user, identity), why in reasons.items()}
    table = counts.fill_next_table(database, model.base.pages())
    with changing(database) as (connection, state):
        if state.rebuild != seen.rebuild:  # our lock went with a lost connection
            raise DatabaseError(f"database {database.name}: another rebuild came first; try again")
        counts.switch_to(connection, table)
        changed = counts.all_counted(connection).items() ^ counted.items()
        counts.mark_counted(connection, {key: counted.get(key) for key, _ in changed})
        counts.mark_left_out(connection, left_out)
        generation = state.summary.generation + 1
        state.summary = replace(
            model.summary, generation=generation, base_generation=generation, updated_at=time.time()
        )
        state.rebuild = Rebuild(seen.last_lesson, sum(map(len, labels.values())), state.summary)
        state.rebuild_requests -= seen.rebuild_requests
        count_single_lessons(connection, state, tokenizer, after=seen.last_lesson)
    return Model(state.rebuild.summary, model.base)


def standing_labels(lessons: Iterable[Label], names: UserNames) -> dict[str, dict[bytes, Label]]:
    """Return the site's and each user's latest lesson on each message, given the oldest first."""
    labels: dict[str, dict[bytes, Label]] = {SITE: {}}
    for lesson in lessons:
        labels.setdefault(names.of_scope(lesson.scope), {})[lesson.identity] = lesson
    return labels


def contradictions(lessons: Iterable[Label], names: UserNames) -> set[tuple[str, bytes, bool]]:
    """Return each user, message and label that goes against these lessons, also for the site."""
    return {
        (scope, lesson.identity, not lesson.is_spam)
        for user, theirs in standing_labels(lessons, names).items()
        for lesson in theirs.values()
        for scope in (user, SITE)
    }


def tokenize_stored(tokenizer: Tokenizer, packed: Sequence[bytes]) -> list[Tokens]:
    """Tokenize extracts from the ledger. One that trips the tokenizer stops no other."""
    groups = chunks(map(unpack, packed), AT_ONCE)
    return [tokens for extracts in groups for tokens in _tokenize_group(tokenizer, extracts)]


def _overrule(site: dict[bytes, Label], personal: Iterable[Label], names: UserNames) -> list[Label]:
    """Take from the site's lessons those of an automatic teacher that a user has contradicted."""
    by_people = (lesson for lesson in personal if lesson.teacher not in AUTOMATIC_TEACHERS)
    denied = contradictions(by_people, names)
    automatic = [lesson for lesson in site.values() if lesson.teacher in AUTOMATIC_TEACHERS]
    return [site.pop(e.identity) for e in automatic if (SITE, e.identity, e.is_spam) in denied]


def _tokenize_group(tokenizer: Tokenizer, extracts: list[Extract]) -> list[Tokens]:
    try:
        return tokenizer.tokenize_all(extracts)
    except MemoryError:
        raise
    except Exception as error:
        if len(extracts) > 1:
            return [_tokenize_group(tokenizer, [extract])[0] for extract in extracts]
        log.error("lesson_unreadable", subject=extracts[0].subject, problem=describe(error))
        return [tokenizer.tokenize(Extract())]


def _tokenize_all(
    database: Database, tokenizer: Tokenizer, spool: TokenSpool, identities: Iterable[bytes]
) -> dict[bytes, Callable[[], Tokens]]:
    """Tokenize each message once, however many taught it."""

    def stored() -> Iterator[list[tuple[bytes, bytes]]]:
        for chunk in chunks(dict.fromkeys(identities), _MESSAGES_AT_ONCE):
            with database.reading() as connection:
                extracts = ledger.extracts(connection, chunk)
            yield list(extracts.items())

    def tokenize(messages: list[tuple[bytes, bytes]]) -> list[tuple[bytes, Tokens]]:
        tokens = tokenize_stored(tokenizer, [packed for _, packed in messages])
        return list(zip((identity for identity, _ in messages), tokens, strict=True))

    return {identity: spool.keep(tokens) for identity, tokens in map_in_threads(tokenize, stored())}


def _examples(
    labels: Mapping[bytes, Label], tokens: Mapping[bytes, Callable[[], Tokens]]
) -> list[Example]:
    # Whoever forgot a message just now has also asked for another rebuild.
    return [Example(key, labels[key].is_spam, tokens[key]) for key in labels if key in tokens]
