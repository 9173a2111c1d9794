"""`spamd serve`: run the daemon in the foreground."""

import os
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from spamd.settings.schema import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    # Not in the state folder: counting must go on when that disk is full.
    with TemporaryDirectory(prefix="spamd-", dir=os.environ.get("RUNTIME_DIRECTORY")) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        from spamd.daemon.start import serve  # the metrics library reads that as it is imported

        serve(settings, arguments.settings_file, Path(folder))
