"""A mail site in one folder: the real commands and daemon, and a mail server that only receives.

It uses Unix sockets and none of the caller's settings, so it cannot disturb a real site.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from smtplib import SMTP
from subprocess import DEVNULL, PIPE, Popen

from aiosmtpd.controller import UnixSocketController
from aiosmtpd.smtp import Envelope as Mail

from spamd.bayes.scoring import Clue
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
        self._inbox: list[Message] = []
        (folder / "spamd.yaml").write_text(_SETTINGS)

    def learn(self, spam: Iterable[bytes], ham: Iterable[bytes]) -> None:
        words = "learn", "--spam", self._save("spam", spam), "--ham", self._save("ham", ham)
        _, errors = (learning := self._start(*words)).communicate()
        if learning.returncode:
            raise SpamdError(f"learn failed: {_last_line(errors)}")

    def explain(self, message: bytes) -> list[Clue]:
        """List all of a message's clues, since the strongest may be mere pieces of words."""
        pipeline = Pipeline.open(Settings(state_dir=self._folder / "state"))
        return pipeline.explain(pipeline.screen(message, Envelope()), sys.maxsize).clues

    @contextmanager
    def serving(self) -> Iterator[None]:
        with short_name(self._folder / "inbox") as inbox, ExitStack() as stack:
            receiver = UnixSocketController(
                self, inbox, server_hostname="localhost", ready_timeout=PATIENCE_SECONDS
            )
            receiver.start()
            stack.callback(receiver.stop)
            daemon = stack.enter_context(self._start("serve"))
            stack.callback(daemon.terminate)
            line = ""
            for line in daemon.stderr or ():
                if '"event": "ready"' in line or '"level": "error"' in line:
                    break
            if '"event": "ready"' not in line:
                raise SpamdError(f"the daemon did not start: {_last_line(line)}")
            yield

    def send(self, message: bytes) -> Message:
        """Send `message` through the filter, and return it as it reached the inbox."""
        with SMTP(local_hostname="localhost") as client:
            client.sock = connect(Address(path=self._folder / "filter"), PATIENCE_SECONDS)
            client.getreply()
            client.sendmail(message_from_bytes(message)["From"], RECIPIENT, message)
        return self._inbox.pop()

    async def handle_DATA(self, _server: object, _session: object, mail: Mail) -> str:
        """Called by aiosmtpd for each message that reaches the inbox."""
        self._inbox.append(message_from_bytes(mail.original_content or b""))
        return "250 OK"

    def _start(self, *words: str) -> Popen[str]:
        command = [sys.executable, sys.argv[0], "--config", f"{self._folder}/spamd.yaml", *words]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SPAMD_")}
        return Popen(command, stdout=DEVNULL, stderr=PIPE, text=True, env=environment)

    def _save(self, name: str, messages: Iterable[bytes]) -> str:
        folder = self._folder / name
        folder.mkdir()
        for number, message in enumerate(messages):
            (folder / f"{number:03}.eml").write_bytes(message)
        return str(folder)


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("spamd: ")
