"""Mailboxes for sweeps: a tree of Maildirs, and a real Dovecot that serves them from mdbox."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

from spamd.demo import sample
from tests.support.mail_user import NOBODY, public_folder
from tests.support.programs import free_port, is_listening, require, require_root, wait_until

PASSWORD, MASTER_PASSWORD = "own sécret", "master secret"
_numbers = count()
_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/run
instance_name = {folder.name}
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{folder}/certificate.pem
ssl_key = <{folder}/key.pem
auth_failure_delay = 0
auth_master_user_separator = *
mail_location = mdbox:~/mdbox
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {folder}/masters
  master = yes
}}
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Unwanted {{
    special_use = \\Junk
  }}
  mailbox Rubbish {{
    special_use = \\Trash
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
"""


def store(maildir, folder, messages, flags="S", arrived=None):
    """Put messages in a Maildir's folder. With `flags` of None, they are new. Returns the files."""
    place = maildir / f".{folder}" if folder else maildir
    for part in ("cur", "new", "tmp"):
        (maildir / part).mkdir(parents=True, exist_ok=True)
        (place / part).mkdir(parents=True, exist_ok=True)
    files = []
    for message in messages:
        name = f"1700000000.M{next(_numbers)}.host"
        files.append(file := place / (f"new/{name}" if flags is None else f"cur/{name}:2,{flags}"))
        file.write_bytes(message)
        if arrived:
            os.utime(file, (arrived, arrived))
    return files


def fill_site(root, users, each=20):
    """Give each user so many ham and spam of their own. Returns their Maildirs."""
    maildirs = [root / "example.com" / user / "Maildir" for user in users]
    for place, maildir in enumerate(maildirs):
        numbers = range(place * each, (place + 1) * each)
        store(maildir, "", map(sample.ham, numbers))
        store(maildir, "Junk", map(sample.spam, numbers))
    return maildirs


def fingerprint(root):
    """Differs if any file below `root` has come, gone, moved or been written."""
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in root.rglob("*")}


class ImapServer:
    def __init__(self, folder):
        self.folder, self.port, self.tls_port = folder, free_port(), free_port()
        self.certificate = folder / "certificate.pem"

    def install(self, users):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = ["-keyout", self.folder / "key.pem", "-out", self.certificate]
        openssl = [require("openssl", "openssl"), *request.split(), *files]
        subprocess.run(
            [*openssl, "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
        )
        ids = f"{NOBODY.pw_uid}:{NOBODY.pw_gid}"
        lines = [f"{user}:{{PLAIN}}{PASSWORD}:{ids}::{self.folder}/mail/{user}\n" for user in users]
        (self.folder / "users").write_text("".join(lines))
        (self.folder / "masters").write_text(f"master:{{PLAIN}}{MASTER_PASSWORD}\n")
        (self.folder / "dovecot.conf").write_text(_SETTINGS.format_map(vars(self)))
        (self.folder / "mail").mkdir()
        shutil.chown(self.folder / "mail", NOBODY.pw_uid, NOBODY.pw_gid)

    def doveadm(self, *words, stdin=b""):
        command = ["doveadm", "-c", self.folder / "dovecot.conf", *words]
        return subprocess.run(command, input=stdin, check=True, stdout=subprocess.PIPE).stdout

    def take_over(self, user, maildir):
        """Have Dovecot convert a copy of a Maildir, with its folders and flags."""
        copy = shutil.copytree(maildir, self.folder / "mail" / f"{user}.old")
        subprocess.run(["chown", "-R", f"{NOBODY.pw_uid}:{NOBODY.pw_gid}", copy], check=True)
        self.doveadm("backup", "-R", "-u", user, f"maildir:{copy}")
        shutil.rmtree(copy)

    def url(self, login):
        return f"imaps://{login}@127.0.0.1:{self.tls_port}"


@contextmanager
def running_imap_server(users):
    require_root("Dovecot")
    program = require("dovecot", "dovecot-core")
    require("imap", "dovecot-imapd", ["/usr/lib/dovecot"])
    with public_folder() as folder:
        server = ImapServer(folder)
        server.install(users)
        with subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"]) as process:
            try:
                wait_until(lambda: process.poll() or is_listening(server.tls_port), "Dovecot")
                assert process.poll() is None, (folder / "log").read_text()
                yield server
            finally:
                process.terminate()
