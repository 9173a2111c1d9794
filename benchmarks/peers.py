"""Other spam filters behind one interface, as Debian packages them.

Each runs its statistical filter alone, with no rules and no network tests. What it has learned
lies in its `home` folder once it is closed, so copying that folder copies the filter.
"""

import json
import math
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Self


class Peer:
    name: str
    programs: tuple[str, ...]
    version_option = "--version"

    def __init__(self, home: Path) -> None:
        self.home = home
        self._running = ExitStack()

    @classmethod
    def version(cls) -> str | None:
        """None if the filter is not installed."""
        if not all(map(shutil.which, cls.programs)):
            return None
        done = subprocess.run([cls.programs[0], cls.version_option], capture_output=True, text=True)
        return re.findall(r"\d+(?:\.\d+)+|\d{8}", done.stdout + done.stderr)[0]

    def __enter__(self) -> Self:
        try:
            self.open()
        except BaseException:
            self._running.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def open(self) -> None:
        """Get ready to score and learn."""

    def score(self, raw: bytes) -> float:
        """From 0 for ham to 1 for spam; 0.5 if the filter has no opinion."""
        raise NotImplementedError

    def learn(self, raw: bytes, is_spam: bool, score: float) -> None:
        """`score` is what the message got just before."""
        raise NotImplementedError

    def _start(self, *command: str | Path, **options: int) -> subprocess.Popen[bytes]:
        process = self._running.enter_context(subprocess.Popen(command, **options))
        if "stdin" not in options:  # one that reads our requests ends when they do
            self._running.callback(process.terminate)
        return process


class Bogofilter(Peer):
    name = "bogofilter"
    programs = ("bogofilter",)

    def score(self, raw: bytes) -> float:
        return float(self._run("-TT", raw) or 0.5)

    def learn(self, raw: bytes, is_spam: bool, score: float) -> None:
        self._run("-s" if is_spam else "-n", raw)

    def _run(self, option: str, raw: bytes) -> bytes:
        command = ["bogofilter", "--no-config-file", "-d", str(self.home), option]
        return subprocess.run(command, input=raw, capture_output=True).stdout


class Crm114(Peer):
    """The OSBF classifier. Its margin, pR, becomes a score by way of the arctangent."""

    name = "CRM114"
    programs = ("crm",)
    version_option = "-v"

    METHOD = "<osbf unique microgroom>"
    SURE = 20  # OSBF is meant to learn only what it got wrong, or right by less than this margin
    LONGEST = 500_000

    def open(self) -> None:
        for label in ("spam", "ham"):
            if not (self.home / f"{label}.cfc").exists():
                self._run(f"learn {self.METHOD} ({label}.cfc)", b"start")

    def score(self, raw: bytes) -> float:
        classify = f"classify {self.METHOD} (spam.cfc | ham.cfc) (:report:)"
        report = self._run(f"isolate (:report:); {{{classify}}}; output /:*:report:/", raw)
        margins = re.findall(rb"pR: *(\S+)", report)
        return 0.5 + math.atan(float(margins[0])) / math.pi if margins else 0.5

    def learn(self, raw: bytes, is_spam: bool, score: float) -> None:
        margin = math.tan((score - 0.5) * math.pi)
        if (margin if is_spam else -margin) < self.SURE:
            self._run(f"learn {self.METHOD} ({'spam' if is_spam else 'ham'}.cfc)", raw)

    def _run(self, program: str, raw: bytes) -> bytes:
        command, text = ["crm", f"-{{{program}}}"], raw[: self.LONGEST]
        return subprocess.run(command, input=text, capture_output=True, cwd=self.home).stdout


class SpamAssassin(Peer):
    name = "SpamAssassin"
    programs = ("sa-learn", "perl")

    def open(self) -> None:
        script, pipe = Path(__file__).with_name("spamassassin_bayes.pl"), subprocess.PIPE
        self._perl = self._start("perl", script, self.home, stdin=pipe, stdout=pipe)

    def score(self, raw: bytes) -> float:
        return float(self._ask("score", raw))

    def learn(self, raw: bytes, is_spam: bool, score: float) -> None:
        self._ask("spam" if is_spam else "ham", raw)

    def _ask(self, request: str, raw: bytes) -> bytes:
        self._perl.stdin.write(f"{request} {raw.hex()}\n".encode())
        self._perl.stdin.flush()
        return self._perl.stdout.readline()


class Rspamd(Peer):
    """With a Redis of its own. It rounds its probability, and gives none near one half."""

    name = "Rspamd"
    programs = ("rspamd", "redis-server")

    SETTINGS = """
        options {{
          filters = ""; pidfile = "{home}/pid"; tempdir = "{home}"; hs_cache_dir = "{home}";
          url_tld = "/usr/share/rspamd/effective_tld_names.dat";
          dns {{ nameserver = ["127.0.0.1:{dns_port}"]; timeout = 0.01s; retransmits = 0; }}
        }}
        logging {{ type = "file"; filename = "{home}/log"; level = "error"; }}
        actions {{ reject = 100; }}
        classifier "bayes" {{
          backend = "redis"; servers = "{home}/redis.sock"; timeout = 60s; new_schema = true;
          tokenizer {{ name = "osb"; }}
          cache {{}}
          min_tokens = 11; min_learns = 200;
          statfile {{ symbol = "BAYES_SPAM"; spam = true; }}
          statfile {{ symbol = "BAYES_HAM"; spam = false; }}
        }}
        worker "controller" {{
          bind_socket = "127.0.0.1:{port}"; secure_ip = "127.0.0.1"; task_timeout = 120s;
        }}
    """

    def open(self) -> None:
        deaf = self._running.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        deaf.bind(("127.0.0.1", 0))  # Rspamd insists on a name server: this one never answers
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        settings = self.home / "rspamd.conf"
        settings.write_text(
            self.SETTINGS.format(home=self.home, port=self._port, dns_port=deaf.getsockname()[1])
        )
        self._start_redis()
        command = ["rspamd", "--no-fork", f"--config={settings}"]
        command += [f"--var={folder}={self.home}" for folder in ("DBDIR", "RUNDIR")]
        if os.geteuid() == 0:
            for path in (self.home, *self.home.iterdir()):
                shutil.chown(path, "_rspamd")
            command += ["--user=_rspamd", "--group=_rspamd"]
        self._start(*command, stdout=subprocess.DEVNULL)
        _retry(lambda: self._post("/ping", b""), "Rspamd")

    def score(self, raw: bytes) -> float:
        symbols = json.loads(self._post("/checkv2", raw)).get("symbols", {})
        sure = {
            name: float(symbols[name]["options"][0][:-1]) / 100 for name in symbols.keys() & _BAYES
        }
        return sure.get("BAYES_SPAM", 1 - sure.get("BAYES_HAM", 0.5))

    def learn(self, raw: bytes, is_spam: bool, score: float) -> None:
        self._post("/learnspam" if is_spam else "/learnham", raw)

    def _start_redis(self) -> None:
        path = self.home / "redis.sock"
        options = ["--port", "0", "--unixsocket", path, "--dir", self.home]
        self._start("redis-server", *options, "--save", "86400 1", stdout=subprocess.DEVNULL)

        def ping() -> None:
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(str(path))
                link.sendall(b"PING\r\n")
                if not link.recv(100).startswith(b"+PONG"):
                    raise ConnectionError("still loading")

        _retry(ping, "Redis")

    def _post(self, path: str, raw: bytes) -> bytes:
        link = HTTPConnection("127.0.0.1", self._port, timeout=300)
        try:
            link.request("POST", path, raw)
            return link.getresponse().read()
        finally:
            link.close()


_BAYES = {"BAYES_SPAM", "BAYES_HAM"}

PEERS = (Bogofilter, Crm114, SpamAssassin, Rspamd)


def _retry(attempt: Callable[[], object], server: str) -> None:
    for _ in range(3000):
        with suppress(OSError):
            attempt()
            return
        time.sleep(0.1)
    raise TimeoutError(f"{server} did not start")
