"""A mail site in one folder: the real commands and daemon, and a mail server that only receives.

It uses Unix sockets and none of the caller's settings, so it cannot disturb a real site.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from smtplib import SMTP

from aiosmtpd.controller import UnixSocketController
from aiosmtpd.smtp import Envelope as Mail

from spamd.bayes.scoring import Clue, clues
from spamd.demo.sample import RECIPIENT
from spamd.errors import SpamdError
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.settings.schema import Settings
from spamd.sockets import Address, connect, short_name

PATIENCE_SECONDS = 60
_SETTINGS = """
state_dir: state
workers: 1
smtp: {listen: "unix:filter", next_hop: "unix:inbox"}
http: {listen: null}
"""


class DemoSite:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._inbox = _Inbox()
        settings = folder / "spamd.yaml"
        settings.write_text(_SETTINGS)
        self._spamd = [sys.executable, sys.argv[0], "--config", str(settings)]
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("SPAMD_")}

    def learn(self, spam: Iterable[bytes], ham: Iterable[bytes]) -> None:
        words = "learn", "--spam", self._save("spam", spam), "--ham", self._save("ham", ham)
        done = subprocess.run([*self._spamd, *words], capture_output=True, env=self._environment)
        if done.returncode:
            raise SpamdError(f"learn failed: {_last_line(done.stderr.decode())}")

    def explain(self, message: bytes) -> list[Clue]:
        """All its clues: the strongest few may be pieces of words, which tell a newcomer little."""
        pipeline = Pipeline.open(Settings(state_dir=self._folder / "state"))
        screening = pipeline.screen(message, Envelope())
        if not (screening.extract and (score := screening.score)):
            return []
        return clues(pipeline.tokenizer, screening.extract, score.strongest(len(score.ids)))

    @contextmanager
    def serving(self) -> Iterator[None]:
        with short_name(self._folder / "inbox") as inbox:
            receiver = UnixSocketController(
                self._inbox, inbox, server_hostname="localhost", ready_timeout=PATIENCE_SECONDS
            )
            receiver.start()
            try:
                with self._daemon():
                    yield
            finally:
                receiver.stop()

    def send(self, message: bytes) -> Message:
        """Send `message` through the filter, and return it as it reached the inbox."""
        with SMTP(local_hostname="localhost") as client:
            client.sock = connect(Address(path=self._folder / "filter"), PATIENCE_SECONDS)
            client.getreply()
            client.sendmail(message_from_bytes(message)["From"], RECIPIENT, message)
        return self._inbox.messages.pop()

    @contextmanager
    def _daemon(self) -> Iterator[None]:
        log = self._folder / "log"
        with log.open("wb") as file:
            daemon = subprocess.Popen([*self._spamd, "serve"], stderr=file, env=self._environment)
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while '"event": "ready"' not in log.read_text():
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise SpamdError(f"the daemon did not start: {_last_line(log.read_text())}")
                time.sleep(0.02)
            yield
        finally:
            daemon.terminate()
            daemon.wait()

    def _save(self, name: str, messages: Iterable[bytes]) -> str:
        folder = self._folder / name
        folder.mkdir()
        for number, message in enumerate(messages):
            (folder / f"{number:03}.eml").write_bytes(message)
        return str(folder)


class _Inbox:
    def __init__(self) -> None:
        self.messages: list[Message] = []

    async def handle_DATA(self, _server: object, _session: object, mail: Mail) -> str:
        self.messages.append(message_from_bytes(mail.original_content or b""))
        return "250 OK"


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("spamd: ")
