"""A private Unbound that answers from the records that it is given, and asks nobody else."""

import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import free_port, require, wait_until

HOST = "127.0.0.2"  # `free_port` holds the UDP port on 127.0.0.1
_SETTINGS = """
server:
  interface: {host}@{port}
  username: ""
  chroot: ""
  pidfile: ""
  directory: "{folder}"
  use-syslog: no
  logfile: "{folder}/log"
  log-queries: yes
  module-config: "iterator"
  local-zone: "." static
"""


def txt(name, text):
    """A line of a zone. A record holds its text in strings of at most 255 bytes."""
    strings = " ".join(f'"{text[at : at + 255]}"' for at in range(0, len(text), 255))
    return f"{name}. 300 IN TXT {strings}"


def a(name, address):
    return f"{name}. 300 IN A {address}"


class DnsServer:
    """`with DnsServer(txt(...), a(...)) as dns:`. Every other name does not exist.

    It never answers for the zones in `silent`, refuses those in `refusing`, and gives each name in
    a zone of `wildcards` the records of the zone's own name.
    """

    def __init__(self, *records, silent=(), refusing=(), wildcards=()):
        self.port = free_port()
        self.settings = {"servers": [f"{HOST}:{self.port}"]}
        """For `site.configure(dns=...)`."""
        kinds = {"deny": silent, "refuse": refusing, "redirect": wildcards}
        self._lines = [f'local-zone: "{z}." {kind}' for kind, zones in kinds.items() for z in zones]
        self._lines += [f"local-data: '{record}'" for record in records]

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="spamd-unbound-")
        folder = Path(self._temporary.name)
        self._log, file = folder / "log", folder / "unbound.conf"
        self._log.touch()
        settings = _SETTINGS.format(host=HOST, port=self.port, folder=folder)
        file.write_text(settings + "\n".join(self._lines))
        self._process = subprocess.Popen([require("unbound", "unbound"), "-d", "-c", file])
        wait_until(lambda: "start of service" in self._log.read_text(), "Unbound")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._temporary.cleanup()

    @contextmanager
    def paused(self):
        """Meanwhile, questions go unanswered."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def asked(self):
        """The name in each question so far."""
        return re.findall(r"127\.0\.0\.\d+ (\S+)\. \w+ IN$", self._log.read_text(), re.MULTILINE)
