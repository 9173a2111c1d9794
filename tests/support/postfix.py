"""A private Postfix on loopback, set up with the very lines that `deploy/postfix/` ships.

Whatever it delivers, bounces included, goes to `postfix.mailboxes`, a NextHop.
"""

import json
import os
import re
import shutil
import smtplib
import stat
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from spamd.files import shipped
from tests.support.next_hop import NextHop
from tests.support.programs import free_port, is_listening, require, require_root, wait_until

OUTSIDER = "127.0.0.2"  # to a milter, only 127.0.0.1 is this host
MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/mail.log
maillog_file_prefixes = {folder}
myhostname = mx.example.net
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
mydestination =
alias_maps =
alias_database =
local_header_rewrite_clients =
smtp_dns_support_level = disabled
smtp_line_length_limit = 0
smtpd_peername_lookup = no
in_flow_delay = 0
relayhost = [127.0.0.1]:{mailboxes}
"""
PLAIN_SMTP = "smtp inet n - n - - smtpd\n"
MASTER = """
127.0.0.1:{submission} inet n - n - - smtpd
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 1 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
error unix - - n - - error
retry unix - - n - - error
smtp unix - - n - - smtp
relay unix - - n - - smtp
lmtp unix - - n - - lmtp
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
showq unix n - n - - showq
flush unix n - n 1000? 0 flush
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    """`with Postfix("after-queue.master.cf", {10025: ours, 10026: its}) as postfix:`

    `lines` names a shipped file, or is None for no filter. `ports` replaces the ports that the
    file names. `main` and `master` are further lines for those two files. With
    `hosts_file_only`, native lookups of host names ask no DNS server.
    """

    def __init__(
        self, lines=None, ports=None, *, main="", master="", mailboxes=None, hosts_file_only=False
    ):
        require("postfix", "postfix")
        require_root("Postfix")
        self.port, self.submission_port = free_port(), free_port()
        self.mailboxes = mailboxes or NextHop()
        # Postfix's own user must get here, and the path of a socket must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="spamd-postfix-"))
        self.folder.chmod(0o755)
        self.config = self.folder / "etc"
        self._hosts_file_only = hosts_file_only

        text = (shipped("deploy") / "postfix" / lines).read_text() if lines else ""
        text = re.sub(r"(?<=:)100\d\d\b", lambda port: str(ports[int(port[0])]), text)
        if lines and lines.endswith("master.cf"):
            self._write(main, text + master)
        else:
            self._write(text + main, PLAIN_SMTP + master)

    @classmethod
    def filtering(cls, site, **options):
        """In front of a site's SMTP proxy, at the stage that its settings name."""
        lines = f"{site.settings.smtp.stage}.master.cf"
        return cls(lines, {10025: site.smtp_port, 10026: site.next_hop_port}, **options)

    def __enter__(self):
        self.mailboxes.start()
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop()
        self.mailboxes.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        command = [require("postfix", "postfix"), "-c", self.config, "start"]
        if self._hosts_file_only:
            (sources := self.folder / "nsswitch.conf").write_text("hosts: files\n")
            script = f'mount --bind {sources} /etc/nsswitch.conf && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", script, "-", *command]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + self.log[-2000:]
        wait_until(lambda: is_listening(self.port), "Postfix")
        return self

    def stop(self):
        self.run("postfix", "abort", check=False)
        wait_until(lambda: self.run("postfix", "status", check=False).returncode, "Postfix to end")

    def send(self, message, to=("user@example.net",), sender="sender@example.org", **options):
        """Send from the address `client` to port 25, or to `port`. Raises as smtplib does."""
        port, address = options.pop("port", self.port), options.pop("client", "127.0.0.1")
        source = address if address.startswith("127.") else "127.0.0.1"
        with smtplib.SMTP("127.0.0.1", port, "client.example.org", 120, (source, 0)) as client:
            if source != address:  # needs smtpd_authorized_xclient_hosts
                assert client.docmd("XCLIENT", f"ADDR={address} NAME=[UNAVAILABLE]")[0] == 220
            return client.sendmail(sender, to, message, **options)

    def deliver(self, message, to=("user@example.net",), sender="sender@example.org", **options):
        """Send, and return all that reached the mailboxes by the time the queue is empty."""
        before = len(self.mailboxes.accepted)
        self.send(message, to, sender, **options)
        self.wait_until_empty()
        return self.mailboxes.accepted[before:]

    def queued(self):
        """How many messages are in the queue."""
        names = ("maildrop", "incoming", "active", "deferred", "hold")
        walks = (os.walk(self.folder / "queue" / name) for name in names)
        paths = (
            Path(folder, name) for walk in walks for folder, _, files in walk for name in files
        )
        return sum(map(_is_accepted, paths))

    def wait_until_empty(self, timeout=60):
        def is_empty():
            self._hurry_postponed()
            # A message that moves between folders can slip past one count.
            return not any(self.queued() for _ in range(3))

        wait_until(is_empty, "an empty queue", timeout)

    def _hurry_postponed(self):
        """Postfix dates a message a minute ahead if its retry overtakes the end of its last try."""
        for path in (self.folder / "queue" / "incoming").iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime > time.time() + 10:
                    os.utime(path)

    def deferred(self):
        """The reason for each deferred recipient."""
        entries = map(json.loads, self.run("postqueue", "-j").stdout.splitlines())
        waiting = [entry for entry in entries if entry["queue_name"] == "deferred"]
        return [r.get("delay_reason", "") for entry in waiting for r in entry["recipients"]]

    def edit(self, *words):
        """Change the settings with `postconf`, before the start."""
        self.run("postconf", *words)
        self._backdate()

    def retry(self):
        self.run("postqueue", "-f")

    @property
    def log(self):
        return (self.folder / "mail.log").read_text(errors="replace")

    def run(self, program, *words, check=True):
        command = [require(program, "postfix"), "-c", self.config, *words]
        return subprocess.run(command, capture_output=True, text=True, check=check)

    def _write(self, main, master):
        (self.folder / "queue").mkdir()
        (self.folder / "mail.log").touch()
        shutil.chown(self.folder / "mail.log", "postfix")  # postsuper logs as that user
        self.config.mkdir()
        master = re.sub(r"(?m)^smtp(?= +inet)", f"127.0.0.1:{self.port}", master)
        files = {
            "main.cf": MAIN.format(folder=self.folder, mailboxes=self.mailboxes.port) + main,
            "master.cf": master + MASTER.format(submission=self.submission_port),
        }
        for name, text in files.items():
            (self.config / name).write_text(text + "\n")
        self._backdate()

    def _backdate(self):
        """Postfix waits for a file that was changed within the last seconds."""
        for file in self.config.iterdir():
            os.utime(file, (time.time() - 60,) * 2)


def _is_accepted(queue_file):
    """Postfix makes a queue file executable once it is whole. An abort leaves some that are not."""
    try:
        return bool(queue_file.stat().st_mode & stat.S_IXUSR)
    except FileNotFoundError:
        return True  # it is on the move
