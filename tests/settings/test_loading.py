import os
import re
from pathlib import Path

import pytest

from spamd.errors import SettingsError
from spamd.files import shipped
from spamd.settings.loading import load_settings
from spamd.sockets import Address

CLEAN = "workers: 3\npolicy:\n  threshold: 0.8\n  subject_tag: '[SPÄM]'\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        file = tmp_path / "spamd.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(file)

    return load


def test_every_key_is_optional(load, tmp_path):
    settings = load("")

    assert settings.policy.threshold == 0.9
    assert settings.smtp.listen == Address("127.0.0.1", 10025)
    assert settings.state_dir == tmp_path / "state"
    assert settings.milter.listen is None


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n" + CLEAN.rstrip(),
        CLEAN.replace("0.8", '"0.8"').replace("3", "'3'"),
        CLEAN.replace("0.8", ".8"),
        CLEAN.replace("0.8", "8e-1"),
        CLEAN + "smtp:\n  # listen: 127.0.0.1:25\n",
    ],
)
def test_settings_read_the_same_however_they_were_saved(load, saved):
    assert load(saved) == load(CLEAN)


def test_relative_paths_start_at_the_file(load, tmp_path):
    settings = load("state_dir: var\nmilter: {listen: 'unix:run/milter'}")

    assert settings.state_dir == tmp_path / "var"
    assert settings.milter.listen.path == tmp_path / "run/milter"


@pytest.mark.parametrize("mode", ["660", "0660", "'0660'", "0o660"])
def test_a_mode_is_always_octal(load, mode):
    assert int(load(f"milter: {{mode: {mode}}}").milter.mode, 8) == 0o660


@pytest.mark.parametrize("spelling", ["inet:127.0.0.1:25", "[127.0.0.1]:25", " 127.0.0.1:25"])
def test_addresses_may_be_spelled_as_in_postfix(load, spelling):
    assert load(f"smtp: {{listen: '{spelling}'}}").smtp.listen == Address("127.0.0.1", 25)


def test_a_list_of_one_needs_no_brackets(load):
    assert load("users: {local_domains: example.com}").users.local_domains == ("example.com",)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("policy: {treshold: 0.8}", "policy.treshold: no such setting; did you mean threshold?"),
        ("threshold: 0.8", "threshold: no such setting; check its indentation"),
        ("policy: {threshold: 90}", "policy.threshold: '90' will not do; write a number between"),
        ("policy:\n  threshold: 0,9", "policy.threshold: '0,9' will not do"),
        ("policy: {threshold: nan}", "policy.threshold: 'nan' will not do"),
        ("policy: {reject_threshold: 0.5}", "policy.reject_threshold: 0.5 is below the threshold"),
        ("policy: {subject_tag: [SPAM]}", "policy.subject_tag: ['SPAM'] will not do; write a sh"),
        ('policy: {subject_tag: "a\\nBcc: b"}', "policy.subject_tag"),
        ("policy: 0.9", "policy: holds further keys"),
        ("policy: {recipients: {a.example: {opt: 1}}}", "recipients.a.example.opt: no such"),
        ("policy: {recipients: {a.example: off}}", "recipients.a.example: holds further keys"),
        ("state_dir: ~no-such-user/state", "state_dir: names an unknown home folder"),
        ("trust: {block_senders: [.]}", "one address or domain to an entry"),
        ("workers: !!bool 2", "in single quotes"),
        ('state_dir: "\\U99999999"', "in single quotes"),
        ("smtp: {stage: after}", "smtp.stage: 'after' will not do; write after-queue or before"),
        ("smtp: {listen: 10025}", "smtp.listen: '10025' will not do; write HOST:PORT"),
        ("smtp: {listen: 'a:70000'}", "smtp.listen: 'a:70000' will not do"),
        ("smtp: {next_hop: '127.0.0.1:10025'}", "smtp.next_hop: 127.0.0.1:10025 is where spamd"),
        ("workers: 0", "workers: '0' will not do; write a whole number from 1"),
        ("allowed_networks: [10.0.0.0/33]", "allowed_networks: '10.0.0.0/33' will not do"),
        ("dns: {servers: [localhost]}", "write an IP address"),
        ("blocklists: {links: ['list.example=127.0.0']}", "write a zone"),
        ("identity: {domains: [a@example.com]}", "write one domain"),
        ("policy: {rules: {programs: ignore}}", "policy.rules.programs: no such rule"),
        ("trust: {block_senders: 'a.example, b.example'}", "one address or domain to an entry"),
        ("workers: 1\nworkers: 2", "line 2: workers appears twice; merge the two"),
        ("workers:\xa02\nstate_dir: state", "there is a no-break space"),
        ("policy:\n\tthreshold: 0.8", "line 2: found character '\\t'"),
        ("threshold = 0.8", "write the settings as lines of `key: value`"),
        ("# café".encode("latin-1"), "save it as UTF-8"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_remedy(load, tmp_path, text, complaint):
    with pytest.raises(SettingsError, match=re.escape(complaint)) as raised:
        load(text)

    assert str(raised.value).startswith(f"{tmp_path}/spamd.yaml: ")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "database: postgresql://a:hunter2@b/c: d",
        "database: [postgresql://a:hunter2@b/c]",
        "database: {password: hunter2}",
        "database:postgresql://a:hunter2@b/c: 1",
        "workers: postgresql://a:hunter2@b/c",
    ],
)
def test_an_error_never_quotes_a_password(load, text):
    with pytest.raises(SettingsError) as raised:
        load(text)

    assert "hunter2" not in str(raised.value)


def test_the_environment_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("SPAMD_POLICY__THRESHOLD", "0.95")
    monkeypatch.setenv("SPAMD_POLICY__SUBJECT_TAG", "[JUNK]")
    monkeypatch.setenv("SPAMD_ALLOWED_NETWORKS", "[192.0.2.0/24, 198.51.100.7]")
    monkeypatch.setenv("SPAMD_SMTP__LISTEN", "[::1]:2525")
    monkeypatch.setenv("SPAMD_SERVICE_PORT", "as Kubernetes sets it")

    settings = load(CLEAN)

    assert (settings.policy.threshold, settings.policy.subject_tag) == (0.95, "[JUNK]")
    assert list(map(str, settings.allowed_networks)) == ["192.0.2.0/24", "198.51.100.7/32"]
    assert (settings.smtp.listen, settings.workers) == (Address("::1", 2525), 3)


def test_an_empty_variable_changes_nothing_but_null_does(load, monkeypatch, tmp_path):
    for variable in ("SPAMD_DATABASE", "SPAMD_SMTP__LISTEN", "SPAMD_POLICY__THRESHOLD"):
        monkeypatch.setenv(variable, "")
    monkeypatch.setenv("SPAMD_HTTP__LISTEN", "null")
    monkeypatch.setenv("SPAMD_STATE_DIR", "null")

    settings = load(CLEAN + "database: postgresql:///spamd")

    assert (settings.database, settings.policy.threshold) == ("postgresql:///spamd", 0.8)
    assert list(settings.listeners) == ["smtp", "local"]
    assert settings.state_dir == tmp_path / "state"


def test_an_error_in_the_environment_names_the_variable(load, monkeypatch):
    monkeypatch.setenv("SPAMD_POLICY__THRESHOLD", "high")

    with pytest.raises(SettingsError, match=r"^SPAMD_POLICY__THRESHOLD: policy\.threshold"):
        load(CLEAN)


def test_systemd_chooses_the_state_folder_unless_the_file_does(load, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/spamd-filter")

    assert load("").state_dir == Path("/var/lib/spamd-filter")
    assert load("state_dir: /srv/spamd").state_dir == Path("/srv/spamd")


def test_the_example_holds_the_defaults(load):
    assert load((shipped("config") / "spamd.yaml").read_text()) == load("")


def test_bad_settings_end_a_command_with_78(site):
    done = site.configure(workers=0).run("status", check=False)

    assert done.returncode == os.EX_CONFIG
    assert done.stderr.count(b"\n") == 1
