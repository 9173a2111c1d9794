"""What can be checked of the image and the Compose file without a Docker engine."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from spamd.files import shipped
from spamd.settings.loading import load_settings
from tests.support.programs import require
from tests.support.prometheus import promtool

ROOT = shipped("deploy").parent
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
PASSWORDS = {"POSTGRES_PASSWORD": "for-the-database", "GRAFANA_PASSWORD": "for-grafana"}


def read_compose_file(passwords):
    command = [require("docker-compose", "docker-compose"), "config"]
    environment = {"PATH": os.environ["PATH"], **passwords}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def compose():
    done = read_compose_file(PASSWORDS)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)


@pytest.mark.parametrize("missing", PASSWORDS)
def test_compose_refuses_to_start_without_a_password(missing):
    done = read_compose_file(PASSWORDS | {missing: ""})

    assert done.returncode != 0
    assert "set it in .env" in done.stderr


def test_ports_are_published_on_loopback_only(compose):
    ports = [port for service in compose["services"].values() for port in service.get("ports", [])]

    assert ports
    assert [port for port in ports if "127.0.0.1" not in str(port)] == []


def test_every_mounted_file_exists():
    mounted = re.findall(r"- \./(\S+?):", (ROOT / "compose.yaml").read_text())

    assert mounted
    assert [path for path in mounted if not (ROOT / path).exists()] == []


def test_settings_of_the_container_are_valid_and_let_its_neighbours_in(compose, monkeypatch):
    of_image = dict(re.findall(r"(SPAMD_\w+)=(\S+)", DOCKERFILE))
    for variable, value in (of_image | compose["services"]["spamd"]["environment"]).items():
        monkeypatch.setenv(variable, value)

    settings = load_settings(None)

    subnet = compose["networks"]["default"]["ipam"]["config"][0]["subnet"]
    assert list(map(str, settings.allowed_networks)) == [subnet]
    assert settings.smtp.listen.host == settings.http.listen.host == "0.0.0.0"
    assert settings.smtp.next_hop.host in compose["services"]


def test_postfix_reaches_spamd_by_an_address_that_outlasts_its_container(compose):
    recipe = (ROOT / "deploy/docker/postfix.Dockerfile").read_text().replace("\\\n", "")
    sed = re.search(r"(sed .*?) /tmp/", recipe)[1]
    arguments = compose["services"]["postfix"]["build"]["args"]

    command = f"{sed} deploy/postfix/after-queue.master.cf"
    lines = subprocess.check_output(command, shell=True, cwd=ROOT, env=arguments, text=True)

    address = compose["services"]["spamd"]["networks"]["default"]["ipv4_address"]
    assert f"content_filter=spamd:[{address}]:10025" in lines
    assert "127.0.0." not in lines


def test_prometheus_can_read_the_settings_for_its_container():
    promtool("check", "config", "--syntax-only", ROOT / "deploy/docker/prometheus.yml")


def test_health_check_passes_only_while_the_daemon_runs(site):
    _, *words = json.loads(re.search(r"^HEALTHCHECK .*? CMD (.*)", DOCKERFILE, re.MULTILINE)[1])
    command = [sys.executable, *(word.replace("9783", str(site.http_port)) for word in words)]

    assert subprocess.run(command, capture_output=True).returncode == 1
    site.serve()
    assert subprocess.run(command).returncode == 0
