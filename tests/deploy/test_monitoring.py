"""The metrics, the dashboard and the alerts, read by a real Prometheus from a real daemon."""

import json
import math
import os
import re
import shutil
import signal
import smtplib
from itertools import count

import pytest
from prometheus_client.parser import text_string_to_metric_families

from spamd.demo import sample
from spamd.files import shipped
from tests.support.daemon import Site
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until
from tests.support.prometheus import SHIPPED, promtool, scraping

DASHBOARD = json.loads((shipped("deploy") / "grafana" / "spamd.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
GRAFANA_VARIABLES = {"$instance": ".+", "$__rate_interval": "5m", "$__range": "1d"}
UNTAUGHT = count(100)


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained_state):
    with Site(tmp_path_factory.mktemp("monitored"), workers=2) as site:
        shutil.copytree(trained_state, site.state_dir)
        with NextHop(site.next_hop_port):
            yield site.serve()


@pytest.fixture(scope="module")
def prometheus(site):
    with scraping(site) as prometheus:
        wait_until(lambda: prometheus.query("up == 1"), "the first scrape")
        yield prometheus


def send_spam_and_ham(site):
    for kind in (sample.spam, sample.ham):
        with smtplib.SMTP("127.0.0.1", site.smtp_port, "localhost") as client:
            client.sendmail("sender@example.net", sample.RECIPIENT, kind(next(UNTAUGHT)))


def counters(site):
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(site.get("/metrics")[1])
        if family.type in ("counter", "histogram")
        for sample in family.samples
    }


def test_promtool_passes_the_metrics_before_and_after_traffic(site):
    promtool("check", "metrics", stdin=site.get("/metrics")[1])
    send_spam_and_ham(site)
    page = site.get("/metrics")[1]

    promtool("check", "metrics", stdin=page)
    assert "example." not in page


def test_every_dashboard_query_returns_numbers_under_traffic(site, prometheus):
    def answered(query):
        query = re.sub(r"\$\w+", lambda variable: GRAFANA_VARIABLES[variable[0]], query)
        values = [value for _, value in prometheus.query(query)]
        return values and all(map(math.isfinite, values))

    def traffic_shows():
        send_spam_and_ham(site)
        return prometheus.query("rate(spamd_scan_duration_seconds_count[5m]) > 0")

    wait_until(traffic_shows)

    assert len(QUERIES) > 20
    assert [query for query in QUERIES if not answered(query)] == []
    assert prometheus.query("spamd_build_info")[0][0]["instance"].endswith(str(site.http_port))


def test_alerts_watch_only_series_that_the_daemon_exports(prometheus):
    rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
    watched = set(
        re.findall(r"\b(?:spamd_\w+|up\b)(?:{.*?})?", " ".join(r["query"] for r in rules))
    )

    assert len(watched) > 10
    assert [series for series in watched if not prometheus.query(series)] == []


def test_alerts_fire_when_they_should_and_only_then():
    promtool("test", "rules", *SHIPPED.glob("*.test.yml"))


def test_every_alert_has_a_unit_test_and_a_line_in_the_manual():
    alerts = re.findall(r"alert: (\w+)", (SHIPPED / "alerts.yml").read_text())
    tests = "".join(file.read_text() for file in SHIPPED.glob("*.test.yml"))
    manual = (shipped("docs") / "monitoring.md").read_text()

    assert [alert for alert in alerts if alert not in tests or alert not in manual] == []


@pytest.mark.parametrize("process", ["worker", "web"])
def test_counters_add_up_across_workers_and_survive_their_death(site, process):
    def filtered(total):
        return site.metric("spamd_messages_total") == total

    total = len(site.events("message"))
    for _ in range(5):
        send_spam_and_ham(site)
    wait_until(lambda: filtered(total + 10))
    before, killed = counters(site), site.pids(process)

    for pid in killed:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(set(site.pids(process)) - set(killed)) == len(killed), "replacements")
    send_spam_and_ham(site)

    wait_until(lambda: filtered(total + 12))
    after = counters(site)
    assert [series for series in before if after[series] < before[series]] == []
    assert site.metric("spamd_restarts_total", process=process) == len(killed)
