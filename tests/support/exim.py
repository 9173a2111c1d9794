"""A real Exim that takes one message over SMTP on standard input, and only queues it.

Debian's Exim conflicts with its Postfix, so it may be unpacked in /opt/exim instead of installed.
$EXIM names any other.
"""

import os
import re
import shutil
import subprocess

from tests.support.programs import require, require_root

# The rules of Debian's own configuration, and a refusal of what is all but certain.
_SETTINGS = """
primary_hostname = mx.example.com
spool_directory = {folder}/spool
log_file_path = {folder}/spool/%slog
keep_environment =
spamd_address = {spamd_address}
acl_smtp_rcpt = accept
acl_smtp_data = check_data
queue_only = true

begin acl
check_data:
  warn
    remove_header = X-Spam-Flag
  warn
    spam = Debian-exim:true
    add_header = X-Spam_score: $spam_score\\n\\
                 X-Spam_score_int: $spam_score_int\\n\\
                 X-Spam_bar: $spam_bar\\n\\
                 X-Spam_report: $spam_report
  warn
    spam = Debian-exim
    add_header = X-Spam-Flag: YES
  deny
    spam = Debian-exim
    condition = ${{if >={{$spam_score_int}}{{150}}}}
    message = Refused as spam
  accept
"""


class Exim:
    """`folder` must be one that every user can enter."""

    def __init__(self, folder, spamd_address):
        require_root("Exim")
        name = os.environ.get("EXIM", "exim4")
        program = require(name, "exim4-daemon-heavy", ["/opt/exim/usr/sbin"])
        (folder / "spool").mkdir(parents=True)
        shutil.chown(folder / "spool", "Debian-exim")
        settings = folder / "exim.conf"
        settings.write_text(_SETTINGS.format(folder=folder, spamd_address=spamd_address))
        self._command = [program, "-C", settings]

    def send(self, message):
        """The reply to the end of the message, and the header as queued, if it was."""
        dialogue = (
            b"EHLO client.example.org\r\nMAIL FROM:<sender@example.org>\r\n"
            b"RCPT TO:<office@example.com>\r\nDATA\r\n%b.\r\nQUIT\r\n" % message
        )
        reply = self._run("-bs", stdin=dialogue).splitlines()[-2]
        queued = re.search(r"id=(\S+)", reply)
        return reply, queued and self._run("-Mvc", queued[1]).partition("\n\n")[0]

    def _run(self, *words, stdin=b""):
        done = subprocess.run([*self._command, *words], input=stdin, capture_output=True)
        assert done.stdout, done.stderr.decode()
        return done.stdout.decode()
