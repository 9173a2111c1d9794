"""Compute the model afresh from the ledger, and swap it in.

Other writers carry on meanwhile, and until the last short transaction the old model stays whole.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from msgspec.structs import replace
from sqlalchemy import Connection

from spamd.bayes.model import Model, Summary
from spamd.bayes.tokenizer import AT_ONCE, Tokenizer
from spamd.bayes.tokens import Tokens
from spamd.bayes.training import Example, TokenSpool
from spamd.bayes.vetting import rebuild_with_users
from spamd.files import private_folder
from spamd.learning.counting import count_now
from spamd.learning.parallel import map_in_threads
from spamd.mail.extract import unpack
from spamd.settings.schema import Settings
from spamd.store import counts, ledger
from spamd.store.bulk import chunks
from spamd.store.database import Database, DatabaseError
from spamd.store.ledger import SITE
from spamd.store.state import State, changing, read_state

PROVISIONAL_SHARE = 0.02
_MESSAGES_AT_ONCE = 320


def is_due(state: State) -> bool:
    return (
        state.rebuild_requests > 0
        or state.new_lessons > PROVISIONAL_SHARE * state.ledger_size
        or _labels(state.summary) != _labels(state.base_summary)  # weights need both
    )


def _labels(summary: Summary | None) -> tuple[bool, bool]:
    """Whether a model has any spam, and any ham."""
    return (summary.spam > 0, summary.ham > 0) if summary else (False, False)


def rebuild_model(settings: Settings, database: Database, tokenizer: Tokenizer) -> Model:
    """The caller must hold the database's rebuild lock."""
    with database.reading() as connection:
        seen = read_state(connection)
        scopes = ledger.all_labels(connection)
    with TokenSpool(private_folder(settings.state_dir)) as spool:
        tokens = _tokenize(database, tokenizer, spool, scopes.values())
        examples = {scope: _examples(labels, tokens) for scope, labels in scopes.items()}
        model, included = rebuild_with_users(examples.pop(SITE), examples, tokenizer.fingerprint)
    counted = {example.identity: example.is_spam for example in included}
    rebuild_id = os.urandom(8).hex()
    table = counts.fill_next_table(database, rebuild_id, model.base.pages())
    with changing(database) as (connection, state):
        if state.rebuild_id != seen.rebuild_id:  # our lock went with a lost connection
            raise DatabaseError(f"database {database.name}: another rebuild came first; try again")
        counts.switch_to(connection, table)
        _mark_counted(connection, counted)
        summary = _stamped(model.summary, state)
        state.base_summary = state.summary = summary
        state.rebuild_id = rebuild_id
        state.retrained_at = state.retrained_at or summary.updated_at
        state.rebuilt_through = seen.last_lesson
        state.rebuild_requests -= seen.rebuild_requests
        state.ledger_size = sum(map(len, scopes.values()))
        model = Model(summary, model.base)
        count_now(connection, state, tokenizer, after=seen.last_lesson, model=model)
    return model


def _tokenize(
    database: Database,
    tokenizer: Tokenizer,
    spool: TokenSpool,
    scopes: Iterable[Mapping[bytes, bool]],
) -> dict[bytes, Callable[[], Tokens]]:
    """Each message once, however many taught it."""

    def stored() -> Iterator[list[tuple[bytes, bytes]]]:
        for chunk in chunks(dict.fromkeys(chain(*scopes)), _MESSAGES_AT_ONCE):
            with database.reading() as connection:
                extracts = ledger.extracts(connection, chunk)
            yield list(extracts.items())

    def tokenize(messages: list[tuple[bytes, bytes]]) -> list[tuple[bytes, Tokens]]:
        extracts = (unpack(packed) for _, packed in messages)
        tokens = chain.from_iterable(map(tokenizer.tokenize_all, chunks(extracts, AT_ONCE)))
        return list(zip((identity for identity, _ in messages), tokens, strict=True))

    return {identity: spool.keep(tokens) for identity, tokens in map_in_threads(tokenize, stored())}


def _examples(
    labels: Mapping[bytes, bool], tokens: Mapping[bytes, Callable[[], Tokens]]
) -> list[Example]:
    """Oldest first. Whoever forgot a message just now has also asked for another rebuild."""
    return [Example(key, is_spam, tokens[key]) for key, is_spam in labels.items() if key in tokens]


def _mark_counted(connection: Connection, labels: dict[bytes, bool]) -> None:
    changed = counts.all_counted(connection).items() ^ labels.items()
    counts.mark_counted(connection, {key: labels.get(key) for key, _ in changed})


def _stamped(summary: Summary, state: State) -> Summary:
    generation = (state.summary.generation if state.summary else 0) + 1
    return replace(
        summary, generation=generation, base_generation=generation, updated_at=time.time()
    )
