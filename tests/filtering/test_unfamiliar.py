import pytest
from msgspec.structs import replace

from spamd.bayes.model import Model
from spamd.bayes.snapshot import SnapshotReader, write_base
from spamd.bayes.tokenizer import OLDEST_USABLE
from spamd.demo import sample
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from tests.support.daemon import Site
from tests.support.unfamiliar import UNFAMILIAR


@pytest.mark.parametrize("threshold", [0.51, 0.9])
def test_unfamiliar_mail_is_unsure_and_says_so_at_any_threshold(pipeline_with, threshold):
    pipeline = pipeline_with(policy={"threshold": threshold, "reject_threshold": threshold})

    decision = pipeline.screen(UNFAMILIAR, Envelope()).single

    assert (decision.verdict, decision.reject) == ("unsure", False)
    assert decision.rule_names == ["unfamiliar"]
    assert decision.points < 5


@pytest.mark.parametrize(
    ("tokenizer", "verdict"),
    [(f"{OLDEST_USABLE}", "spam"), (f"{OLDEST_USABLE}-lemmas", "unscored"), ("1", "unscored")],
)
def test_an_older_model_scores_until_its_rebuild_if_it_has_our_words(tmp_path, tokenizer, verdict):
    with Site(tmp_path) as site:
        site.train()
        reader = SnapshotReader(site.settings.snapshot_dir)
        reader.refresh()
        summary = replace(reader.model.summary, tokenizer=tokenizer)
        write_base(site.settings.snapshot_dir, Model(summary, reader.model.base), 10**6)

        screening = Pipeline.open(site.settings).screen(sample.spam(70), Envelope())

    assert screening.single.verdict == verdict
