"""The unit as systemd reads it, and the daemon's side of what the unit expects."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from spamd.files import shipped
from tests.support.daemon import SPAMD
from tests.support.programs import require, require_root

FILES = shipped("deploy") / "systemd"
UNIT = (FILES / "spamd-filter.service").read_text()


def option(name):
    return re.search(f"^{name}=(.*)", UNIT, re.MULTILINE)[1]


@pytest.fixture
def analyse(tmp_path):
    """Runs systemd-analyze on the unit, with the command where it is installed here."""
    unit = tmp_path / "spamd-filter.service"
    unit.write_text(UNIT.replace("/opt/spamd-filter/bin", str(SPAMD.parent)))
    program = require("systemd-analyze", "systemd")
    return lambda *words: subprocess.run([program, *words, unit], capture_output=True, text=True)


def test_systemd_has_no_complaint_about_the_unit(analyse):
    done = analyse("verify")

    assert done.returncode == 0, done.stderr
    assert "spamd-filter" not in done.stderr


def test_systemd_rates_the_unit_as_well_confined(analyse):
    done = analyse("security", "--offline=true", "--threshold=20", "--json=short")

    assert done.returncode == 0, [line for line in json.loads(done.stdout) if line["exposure"]]


def test_sysusers_creates_the_user_of_the_unit(tmp_path):
    require_root("systemd-sysusers")
    (tmp_path / "etc").mkdir()
    program = require("systemd-sysusers", "systemd")

    subprocess.run([program, f"--root={tmp_path}", FILES / "spamd-filter.sysusers"], check=True)

    assert (tmp_path / "etc/passwd").read_text().startswith(option("User") + ":")
    assert (tmp_path / "etc/group").read_text().startswith(option("Group") + ":")


def test_daemon_tells_systemd_when_it_is_ready_reloading_and_stopping(site):
    address = f"spamd-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + address)
        manager.settimeout(60)

        site.serve(env=os.environ | {"NOTIFY_SOCKET": "@" + address})
        assert manager.recv(100) == b"READY=1"
        assert site.get("/readyz")[0] == 200

        site.process.send_signal(signal.SIGHUP)
        assert manager.recv(100).startswith(b"RELOADING=1")
        assert manager.recv(100) == b"READY=1"

        assert site.stop() == 0
        assert manager.recv(100) == b"STOPPING=1"


def test_wrong_settings_end_the_daemon_with_the_code_that_prevents_a_restart(site):
    done = site.configure(policy={"threshold": 5}).run("serve", check=False)

    assert str(done.returncode) == option("RestartPreventExitStatus")
