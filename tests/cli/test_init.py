import os
import subprocess
from pathlib import Path

import pytest

from spamd.files import shipped
from spamd.settings.loading import load_settings
from tests.support.daemon import SPAMD
from tests.support.programs import require, require_root


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.setenv("MAIL_CONFIG", str(tmp_path))  # not this host's Postfix

    def run(*words, **options):
        command = [SPAMD, "init", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run


@pytest.mark.parametrize(
    ("stage", "lines", "listener"),
    [
        ("after-queue", "after-queue.master.cf", "smtp"),
        ("before-queue", "before-queue.master.cf", "smtp"),
        ("milter", "milter.main.cf", "milter"),
        ("lmtp", "lmtp.main.cf", "lmtp"),
    ],
)
def test_settings_match_the_printed_postfix_lines(init, tmp_path, stage, lines, listener):
    done = init("--stage", stage)

    settings = load_settings(tmp_path / "spamd.yaml")
    files = (shipped("deploy") / "postfix" / name for name in (lines, "submission.txt"))
    assert done.stdout == "".join(file.read_text() for file in files)
    assert settings.listeners.keys() == {listener, "submission", "local", "http"}
    assert f":{settings.listeners[listener].port}" in done.stdout
    assert f":{settings.submission.listen.port}" in done.stdout
    assert (settings.smtp.stage == "before-queue") == ("smtpd_proxy_filter=127" in done.stdout)
    assert "`spamd --config spamd.yaml serve`" in done.stderr


@pytest.mark.parametrize("chroot", ["y", "n"])
def test_lines_for_existing_settings_keep_the_chroot_of_port_25(init, tmp_path, chroot):
    require("postconf", "postfix")
    init("--stage", "before-queue")
    for name, text in {"main.cf": "", "master.cf": f"smtp inet n - {chroot} - - smtpd\n"}.items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (1, 1))  # or postconf waits for the file to settle

    lines = init("--print", "--config", "spamd.yaml").stdout.splitlines()

    assert [line.split()[4] for line in lines if line.endswith("smtpd")] == [chroot, chroot]
    assert "smtpd_proxy_filter=127" in "".join(lines)


def test_existing_settings_are_replaced_only_on_request(init, tmp_path):
    file = tmp_path / "spamd.yaml"
    file.write_text("not: [valid")

    refused = init()
    assert (refused.returncode, refused.stdout, file.read_text()) == (1, "", "not: [valid")
    assert "--force" in refused.stderr

    assert init("--force").returncode == 0
    assert load_settings(file).policy.threshold == 0.9


def test_system_settings_suit_the_unit_and_anyone_can_read_them(init, tmp_path):
    file = tmp_path / "etc" / "spamd.yaml"

    init("--system", "--config", file, umask=0o077)

    settings = load_settings(file)
    assert settings.state_dir == Path("/var/lib/spamd-filter")
    assert settings.local_socket.path.parent == Path("/run/spamd-filter")
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o644, 0o755)


def test_file_named_by_the_environment_is_the_one_written(init, tmp_path):
    init(env=os.environ | {"SPAMD_CONFIG": "other.yaml"})

    assert [path.name for path in tmp_path.iterdir()] == ["other.yaml"]


@pytest.fixture
def init_as_root(tmp_path):
    """Runs `spamd init` where whatever it writes to /etc lands in the returned folder."""
    require_root("mount namespace")
    etc, work = tmp_path / "etc", tmp_path / "work"
    etc.mkdir(), work.mkdir()
    mount = f"mount -t overlay etc -o lowerdir=/etc,upperdir={etc},workdir={work} /etc"

    def run(*words):
        command = ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "-", SPAMD, "init"]
        return subprocess.run([*command, *words], capture_output=True, text=True)

    return run, etc


def test_system_gets_its_settings_and_a_unit_that_starts_this_install(init_as_root):
    init, etc = init_as_root

    done = init("--system", "--domain", "example.com", "--teacher", "vmail")

    assert done.returncode == 0, done.stderr
    settings = load_settings(etc / "spamd-filter/spamd.yaml")
    assert (settings.identity.domains, settings.local.teachers) == (("example.com",), ("vmail",))
    assert f"ExecStart={SPAMD}-filter " in (etc / "systemd/system/spamd-filter.service").read_text()
    assert "u spamd-filter" in (etc / "sysusers.d/spamd-filter.conf").read_text()


def test_dovecots_files_leave_the_settings_alone_and_keep_edits_unless_forced(init_as_root):
    require("dovecot", "dovecot-core")
    init, etc = init_as_root
    script = etc / "dovecot/spamd-filter/bin/spamd-learn"

    assert init("--dovecot").returncode == init("--dovecot").returncode == 0
    assert f"exec {SPAMD}-filter learn" in script.read_text()
    assert os.access(script, os.X_OK)
    assert [folder.name for folder in etc.iterdir()] == ["dovecot"]

    script.write_text("edited")
    assert "--force" in init("--dovecot").stderr
    assert script.read_text() == "edited"
    assert init("--dovecot", "--force").returncode == 0
    assert script.read_text() != "edited"
