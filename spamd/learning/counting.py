"""Count single lessons at once, on top of the last rebuild and until the next."""

import time

import numpy as np
from msgspec.structs import replace
from sqlalchemy import Connection

from spamd.bayes.model import Model, Summary
from spamd.bayes.tokenizer import Tokenizer
from spamd.bayes.training import learn_one
from spamd.mail.extract import unpack
from spamd.store import counts, ledger
from spamd.store.state import State


def count_now(
    connection: Connection,
    state: State,
    tokenizer: Tokenizer,
    *,
    after: int,
    model: Model | None = None,
) -> None:
    """Count the site's single lessons that came `after` a given one, under the state's lock.

    Having the stored `model` at hand saves reading its rows.
    """
    lessons = [
        (entry, tokenizer.tokenize(unpack(entry.extract)), counted_as)
        for entry in ledger.single_site_lessons(connection, after)
        # It may be counted already, on a user's word.
        if (counted_as := counts.counted_as(connection, entry.identity)) != entry.is_spam
    ]
    if not lessons:
        return
    before = state.summary or Summary(tokenizer=tokenizer.fingerprint)
    ids = np.unique(np.concatenate([tokens.ids for _, tokens, _ in lessons]))
    model = model or Model.from_rows(counts.look_up(connection, ids), before)
    for entry, tokens, counted_as in lessons:
        model = model.with_changes(*learn_one(model, tokens, entry.is_spam, counted_as))
    state.summary = replace(model.summary, generation=before.generation + 1, updated_at=time.time())
    counts.save_recent(connection, model.lookup(ids), state.summary.generation)
    counts.mark_counted(connection, {entry.identity: entry.is_spam for entry, _, _ in lessons})
