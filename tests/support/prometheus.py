"""A private Prometheus that scrapes one daemon with the shipped settings, and promtool."""

import json
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import yaml

from spamd.files import shipped
from tests.support.programs import free_port, is_listening, require, wait_until

SHIPPED = shipped("deploy") / "prometheus"


def promtool(*words, stdin=None):
    command = [require("promtool", "prometheus"), *words]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    def __init__(self, port):
        self.port = port

    def query(self, expression):
        """The labels and value of each series in the answer."""
        series = self.ask("query", query=expression)["result"]
        return [(one["metric"], float(one["value"][1])) for one in series]

    def ask(self, path, **parameters):
        status, body = self.get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def get(self, path):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()


@contextmanager
def scraping(site):
    settings = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(SHIPPED / name) for name in settings["rule_files"]]
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{site.http_port}"]}]
    file = site.folder / "prometheus.yml"
    file.write_text(yaml.safe_dump(settings))
    server = Prometheus(free_port())
    command = [
        require("prometheus", "prometheus"),
        f"--config.file={file}",
        f"--storage.tsdb.path={site.folder / 'prometheus'}",
        f"--web.listen-address=127.0.0.1:{server.port}",
        "--log.level=warn",
    ]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: is_listening(server.port) and server.get("/-/ready")[0] == 200)
            yield server
        finally:
            process.kill()
