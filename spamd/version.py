"""The version: a series, and the time in UTC of the source's last change, as 0.2.20270104.155059.

Every commit has a higher one than its parent, so `pip install --upgrade` always has something to
do. The build reads this file by itself, so it imports nothing of spamd.
"""

import time
from functools import cache
from pathlib import Path

SERIES = "0.2"
_ROOT = Path(__file__).parent.parent
_SHIPPED = ("spamd", "migrations", "config", "deploy")


@cache
def current_version() -> str:
    """Return the installed version or, in a clone, that of the code as it stands now."""
    installed = next(_ROOT.glob("spamd_filter-*.dist-info"), None)
    return installed.stem.partition("-")[2] if installed else source_version()


def source_version(root: Path = _ROOT) -> str:
    # Commits that share a second, as after a rebase, are counted a second apart.
    commits = _git(root, "log", "--first-parent", "--max-count=1000", "--format=%ct").split()
    changes = [int(moment) + behind for behind, moment in enumerate(commits)]
    if not commits or _git(root, "diff", "--name-only", "HEAD"):
        files = (file for name in _SHIPPED for file in (root / name).rglob("*") if file.is_file())
        changes += [int(file.stat().st_mtime) for file in files if file.suffix != ".pyc"]
    day, second = time.strftime("%Y%m%d %H%M%S", time.gmtime(max(changes))).split()
    return f"{SERIES}.{day}.{int(second)}"


def _git(root: Path, *words: str) -> str:
    """Return what git prints, or nothing if there is no history, as in an archive."""
    import subprocess  # an installed spamd need not pay for this

    if not (root / ".git").exists():
        return ""
    try:
        return subprocess.run(["git", "-C", root, *words], capture_output=True, text=True).stdout
    except FileNotFoundError:
        return ""
