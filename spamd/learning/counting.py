"""Count single lessons at once, on top of the last rebuild and until the next."""

import time

from msgspec.structs import replace
from sqlalchemy import Connection

from spamd.bayes.model import Model, Summary
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import learn_one
from spamd.mail.extract import unpack
from spamd.store import counts, ledger
from spamd.store.state import State


def count_now(connection: Connection, state: State, tokenizer: Tokenizer, *, after: int) -> None:
    """Count the site's single lessons that came `after` a given one, under the state's lock."""
    for entry in ledger.single_site_lessons(connection, after):
        counted_as = counts.counted_as(connection, entry.identity)
        if counted_as == entry.is_spam:  # as it may be on a user's word
            continue
        before = state.summary or Summary(tokenizer=tokenizer.fingerprint)
        tokens = tokenizer.tokenize(unpack(entry.extract))
        model = Model.from_rows(counts.look_up(connection, tokens.ids), before)
        rows, summary = learn_one(model, tokens, entry.is_spam, counted_as)
        state.summary = replace(summary, generation=before.generation + 1, updated_at=time.time())
        counts.save_recent(connection, rows, state.summary.generation)
        counts.mark_counted(connection, {entry.identity: entry.is_spam})
