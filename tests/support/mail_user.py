"""Run spamd as a mail user has to: unprivileged, and shut out of the state folder.

The checkout and its interpreter may lie in a private home, so such a user gets a copy. It holds
only the libraries that talking to the daemon needs, which also keeps slow imports off that path.
"""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.daemon import Site
from tests.support.programs import free_port, require_root

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": [], "cwd": "/"}
_LIGHT_PACKAGES = ("spamd", "yaml", "click", "msgspec", "webencodings", "xxhash", "zstandard")
_MAILDROP_PACKAGES = ("publicsuffixlist",)  # needed only while the daemon is down


@contextmanager
def public_folder():
    """Unlike pytest's folders, this one can be entered by every user."""
    with tempfile.TemporaryDirectory(prefix="spamd-test-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@contextmanager
def public_site(state, **settings):
    """A site on a copy of `state`, with every listener on, and laid out as `init --system` does."""
    with public_folder() as folder, Site(folder) as site:
        shutil.copytree(state, site.state_dir)
        site.configure(
            local={"listen": "unix:spamd.sock"},
            milter={"listen": f"127.0.0.1:{free_port()}"},
            spamc={"listen": f"127.0.0.1:{free_port()}"},
        )
        site.configure(**settings).file.chmod(0o644)
        yield site


def install_command(site):
    """The path of a `spamd` for this site that every user can run."""
    require_root("mail user")
    library, script = site.folder / "lib", site.folder / "spamd-filter"
    for package in _LIGHT_PACKAGES + _MAILDROP_PACKAGES:
        shutil.copytree(Path(find_spec(package).origin).parent, library / package)
    script.write_text(
        f"#!{_public_python()} -IS\n"
        "import sys\n"
        f"sys.path.insert(0, {str(library)!r})\n"
        f"sys.argv[1:1] = ['--config', {str(site.file)!r}]\n"
        "from spamd.cli.main import main\n"
        "sys.exit(main())\n"
    )
    subprocess.run(["chmod", "-R", "a+rX", library], check=True)
    script.chmod(0o755)
    return script


def run_as_nobody(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, **AS_NOBODY)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done


def _public_python():
    version = "python{}.{}".format(*sys.version_info)
    for python in (os.path.realpath(sys.executable), f"/usr/bin/{version}"):
        with suppress(OSError):
            if run_as_nobody(python, "-ISc", "import socket").returncode == 0:
                return python
    pytest.skip(f"needs the {version} package, or another that every user may run")
