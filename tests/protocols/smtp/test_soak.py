import json
import subprocess
import sys

from tests.support.programs import require, require_root


def test_no_mail_is_lost_bounced_or_altered_while_each_part_fails_in_turn(pytestconfig):
    require_root("Postfix")
    require("postfix", "postfix")
    require("unbound", "unbound")
    require("pg_ctlcluster", "postgresql")
    soak = [sys.executable, "-m", "benchmarks.soak", "--messages=900", "--rounds=1"]

    done = subprocess.run(
        [require("unshare", "util-linux"), "--mount", *soak],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert (report["lost"], report["bounced"], report["altered"]) == (0, 0, 0)
    assert report["quarantined"] >= 90
    assert report["deferrals"] > 0
