import os
import re
import subprocess
from email import message_from_bytes

from spamd.demo import sample
from spamd.demo.sample import ARRIVALS
from tests.support.daemon import SPAMD


def test_demo_sorts_new_mail_and_touches_nothing_of_the_real_site(tmp_path):
    real_site = {"SPAMD_CONFIG": "missing.yaml", "SPAMD_STATE_DIR": str(tmp_path / "state")}
    environment = os.environ | real_site | {"TMPDIR": str(tmp_path)}

    done = subprocess.run(
        [SPAMD, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert (done.returncode, done.stderr) == (0, "")
    verdicts = re.findall(r'(\w+) +[01]\.\d+ .*\n +".*" +was in ', done.stdout)
    assert verdicts == ["ham", "spam", "ham", "spam"]
    assert list(tmp_path.iterdir()) == []


def test_demo_filters_no_sender_or_subject_that_it_taught():
    taught = b"".join(sample.spam(n) + sample.ham(n) for n in range(100)).decode()

    for arrival in map(message_from_bytes, ARRIVALS):
        assert arrival["From"] not in taught
        assert arrival["Subject"] not in taught


def test_sample_messages_are_distinct_and_repeatable():
    messages = [kind(n) for kind in (sample.spam, sample.ham) for n in range(500)]

    assert len(set(messages)) == 1000
    assert messages[7] == sample.spam(7)
