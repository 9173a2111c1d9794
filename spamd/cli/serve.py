"""`spamd serve`: run the daemon in the foreground."""

import os
import signal

from spamd.cli.options import chosen_settings_file, command, with_settings
from spamd.daemon.shared_state import runtime_folder
from spamd.settings.schema import Settings


@command()
@with_settings
def serve(settings: Settings) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])  # it waits for the supervisor
    with runtime_folder() as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        from spamd.daemon import start  # the metrics library reads that as it is imported

        start.serve(settings, chosen_settings_file(), folder)
