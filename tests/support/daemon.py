"""A site as a postmaster has it: a settings file, the real command and the real daemon."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from spamd.demo import sample
from spamd.settings.loading import load_settings
from tests.support.programs import free_port, wait_until

SPAMD = Path(sys.executable).with_name("spamd")
GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


class Site:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.file = folder / "spamd.yaml"
        self.state_dir = folder / "state"
        self.log_file = folder / "daemon.log"
        self.smtp_port, self.next_hop_port, self.http_port = free_port(), free_port(), free_port()
        self.process = None
        self._given = {
            "workers": 1,
            "dns": {"servers": []},  # no test may ask the system's resolver
            "smtp": {
                "listen": f"127.0.0.1:{self.smtp_port}",
                "next_hop": f"127.0.0.1:{self.next_hop_port}",
            },
            "http": {"listen": f"127.0.0.1:{self.http_port}"},
        }
        folder.mkdir(parents=True, exist_ok=True)
        self.configure(**settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def configure(self, **settings):
        """Merge into the settings file, such as `configure(policy={"threshold": 0.8})`."""
        for key, value in settings.items():
            merge = isinstance(value, dict)
            self._given[key] = self._given.get(key, {}) | value if merge else value
        self.file.write_text(yaml.safe_dump(self._given))
        return self

    @property
    def settings(self):
        return load_settings(self.file)

    def command(self, *words):
        return [str(SPAMD), "--config", str(self.file), *map(str, words)]

    def run(self, *words, stdin=b"", check=True, **options):
        """Run a command. Its `stdout` and `stderr` are bytes."""
        done = subprocess.run(self.command(*words), input=stdin, capture_output=True, **options)
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        assert not check or done.returncode == 0, done.stderr.decode()
        return done

    def json(self, *words, stdin=b""):
        output = self.run(*words, "--json", stdin=stdin).stdout
        return [json.loads(line) for line in output.splitlines()]

    def check(self, message, *words):
        return self.json("check", *words, "-", stdin=message)[0]

    def save(self, name, messages):
        """A new folder of `messages`."""
        folder = self.folder / name
        folder.mkdir()
        for number, message in enumerate(messages):
            (folder / f"{number:05}.eml").write_bytes(message)
        return folder

    def train(self, lessons=60):
        spam = self.save("sample-spam", map(sample.spam, range(lessons)))
        ham = self.save("sample-ham", map(sample.ham, range(lessons)))
        self.run("learn", "--spam", spam, "--ham", ham)
        return self

    def serve(self, command=None, **options):
        """Start the daemon and wait until it is ready."""
        started = len(self.events("ready"))
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                command or self.command("serve"), stderr=log, start_new_session=True, **options
            )

        def ready():
            assert self.process.poll() is None, self.log_file.read_text()
            return len(self.events("ready")) > started

        wait_until(ready, "the daemon")
        return self

    def reload(self, **settings):
        """Change the settings of the running daemon, and wait until every worker has them."""
        expected = len(self.events("reloaded", process="worker")) + self._given["workers"]
        self.configure(**settings)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(self.events("reloaded", process="worker")) >= expected, "a reload")

    def stop(self):
        """End the daemon gently. Returns its exit code."""
        self.process.terminate()
        return self.process.wait(100)

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(3)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def pids(self, process):
        """The living children that are a `worker`, the `learner` or the `web` process."""
        living = {child.pid for child in psutil.Process(self.process.pid).children()}
        return [e["pid"] for e in self.events("started", process=process) if e["pid"] in living]

    def replace(self, process):
        """Kill a child, and wait for the one that takes its place."""
        old, *others = self.pids(process)
        os.kill(old, signal.SIGKILL)
        wait_until(lambda: set(self.pids(process)) - {old, *others}, f"a new {process}")

    @contextmanager
    def paused(self, process):
        (pid,) = self.pids(process)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def events(self, event, **fields):
        """The daemon's log lines of one kind."""
        text = self.log_file.read_text() if self.log_file.exists() else ""
        lines = [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if (fields | {"event": event}).items() <= line.items()]

    def get(self, path):
        connection = HTTPConnection("127.0.0.1", self.http_port, timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [s for family in families for s in family.samples if s.name == name]
        assert samples, f"no metric {name}"
        return sum(s.value for s in samples if labels.items() <= s.labels.items())
