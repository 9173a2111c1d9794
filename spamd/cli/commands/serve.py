"""`spamd serve`: run the daemon in the foreground."""

import os
import signal
from argparse import Namespace

from spamd.daemon.runtime_folder import runtime_folder
from spamd.settings.schema import Settings


def run(arguments: Namespace, settings: Settings) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])  # it waits for the supervisor
    with runtime_folder() as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        from spamd.daemon.start import serve  # the metrics library reads that as it is imported

        serve(settings, arguments.settings_file, folder)
