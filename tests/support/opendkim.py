"""A private OpenDKIM that signs the mail of local clients and verifies the rest, as Debian's does.

It looks up keys in a file, so it asks no DNS server.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import free_port, is_listening, require, wait_until

SELECTOR = "mail"
_SETTINGS = """
Background no
UMask 000
RequireSafeKeys no
Socket {socket}
Domain {domains}
Selector {selector}
KeyFile {folder}/{selector}.private
TestDNSData {folder}/records
Canonicalization relaxed/simple
AuthservID mx.example.net
AlwaysAddARHeader yes
"""


class OpenDkim:
    """`with OpenDkim("example.net") as opendkim:`. With `path` it listens there, not on a port."""

    def __init__(self, *domains, path=None):
        self.domains, self._path, self.port = domains, path, free_port()
        self.milter = f"inet:127.0.0.1:{self.port}"

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="spamd-opendkim-")
        folder = Path(self._temporary.name)
        generate = [require("opendkim-genkey", "opendkim-tools"), "-s", SELECTOR, "-b", "1024"]
        subprocess.run(generate, cwd=folder, env={"PATH": os.defpath}, check=True)
        record = "".join(re.findall(r'"(.*?)"', (folder / f"{SELECTOR}.txt").read_text()))
        self.records = {f"{SELECTOR}._domainkey.{domain}": record for domain in self.domains}
        """The TXT records that publish the key."""
        (folder / "records").write_text("".join(f"{n} {r}\n" for n, r in self.records.items()))
        (folder / "settings").write_text(
            _SETTINGS.format(
                socket=f"local:{self._path}" if self._path else f"inet:{self.port}@127.0.0.1",
                domains=",".join(self.domains),
                selector=SELECTOR,
                folder=folder,
            )
        )
        self._process = subprocess.Popen(
            [require("opendkim", "opendkim"), "-x", folder / "settings"]
        )
        wait_until(self._path.exists if self._path else lambda: is_listening(self.port), "OpenDKIM")
        return self

    def __exit__(self, *_):
        self._process.kill()  # it takes five seconds to stop gently
        self._process.wait()
        self._temporary.cleanup()
