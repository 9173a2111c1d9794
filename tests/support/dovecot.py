"""A private Dovecot 2.3 on loopback, set up with the files of deploy/dovecot."""

import imaplib
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from spamd.files import shipped
from tests.support.mail_user import NOBODY, public_folder
from tests.support.programs import free_port, is_listening, require, require_root, wait_until

USERS = ("office", "sales", "support", "accounts", "press", "legal", "travel", "billing")
SMALL_MAILBOX = "stores"  # holds one message
_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/run
instance_name = {folder.name}
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
disable_plaintext_auth = no
postmaster_address = postmaster@example.com
mail_location = maildir:~/Maildir
mail_fsync = never
mail_plugins = quota
quota_full_tempfail = yes
passdb {{
  driver = static
  args = password=secret
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Wastebasket {{
    special_use = \\Trash
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
}}
service anvil {{
  chroot =
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
plugin {{
  quota = maildir
}}
!include {folder}/recipe/dovecot-2.3.conf
"""


class Dovecot:
    def __init__(self, folder):
        self.folder, self.imap_port, self.lmtp_port = folder, free_port(), free_port()

    def install(self, spamd):
        """As docs/dovecot.md says, with only the paths changed."""
        recipe = shutil.copytree(shipped("deploy") / "dovecot", self.folder / "recipe")
        for file in (recipe / "dovecot-2.3.conf", recipe / "bin" / "spamd-learn"):
            text = file.read_text().replace("/etc/dovecot/spamd-filter", str(recipe))
            file.write_text(text.replace("/usr/local/bin/spamd-filter", str(spamd)))
        (self.folder / "dovecot.conf").write_text(_SETTINGS.format_map(vars(self)))
        (self.folder / "mail").mkdir()
        shutil.chown(self.folder / "mail", NOBODY.pw_uid, NOBODY.pw_gid)
        lines = [
            f"{user}@example.com::{NOBODY.pw_uid}:{NOBODY.pw_gid}::{self.folder}/mail/{user}::"
            f"userdb_quota_rule=*:messages={1 if user == SMALL_MAILBOX else 0}\n"
            for user in (*USERS, SMALL_MAILBOX)
        ]
        (self.folder / "users").write_text("".join(lines))
        sievec = require("sievec", "dovecot-sieve")
        subprocess.run([sievec, "-c", self.folder / "dovecot.conf", recipe], check=True)
        subprocess.run(["chmod", "-R", "a+rX", self.folder], check=True)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def login(self, user):
        imap = imaplib.IMAP4("127.0.0.1", self.imap_port, timeout=60)
        imap.login(f"{user}@example.com", "secret")
        return imap

    def messages(self, user, mailbox="INBOX"):
        with self.login(user) as imap:
            if imap.select(f'"{mailbox}"')[1] == [b"0"]:
                return []
            return [part[1] for part in imap.fetch("1:*", "(BODY[])")[1] if isinstance(part, tuple)]

    def move(self, user, source, target):
        """Move the newest message, as a mail program does."""
        with self.login(user) as imap:
            imap.create(f'"{target}"')
            status, newest = imap.select(f'"{source}"')
            assert status == "OK"
            assert imap.xatom("MOVE", newest[0].decode(), f'"{target}"')[0] == "OK"


@contextmanager
def running_dovecot(spamd):
    """`spamd` is the command that the mail user runs."""
    require_root("Dovecot")
    program = require("dovecot", "dovecot-core")
    for service in ("imap", "lmtp"):
        require(service, f"dovecot-{service}d", ["/usr/lib/dovecot"])
    if not subprocess.check_output([program, "--version"]).startswith(b"2.3"):
        pytest.skip("needs version 2.3 of the dovecot-core package")
    with public_folder() as folder:
        dovecot = Dovecot(folder)
        dovecot.install(spamd)
        with subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"]) as process:
            try:
                wait_until(lambda: process.poll() or is_listening(dovecot.lmtp_port), "Dovecot")
                assert process.poll() is None, dovecot.log
                yield dovecot
            finally:
                process.terminate()
