"""A private Rspamd milter on loopback, with the shipped settings and no module that uses a network.

In place of its rules and lookups, `Keywords: junk` makes spam and `Keywords: genuine` passes DMARC.
"""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from spamd.files import shipped
from tests.support.mail_user import public_folder
from tests.support.programs import free_port, is_listening, require, require_root, wait_until

_SETTINGS = """
options {{
  tempdir = "{folder}"; cache_file = "{folder}/symbols"; hs_cache_dir = "{folder}";
  url_tld = "{folder}/suffixes";
  disable_hyperscan = true; local_addrs = "127.0.0.1"; filters = "";
  dns {{ nameserver = ["127.0.0.1:{nobody}"]; }}
}}
lang_detection {{ languages_enable = ["en"]; }}
logging {{ type = "file"; filename = "{folder}/log"; level = "warning"; }}
actions {{ reject = 15; add_header = 6; }}
lua = "{folder}/rules.lua";
modules {{ path = "/usr/share/rspamd/plugins/milter_headers.lua"; }}
milter_headers {{
  skip_local = false;
  .include "{recipe}"
}}
worker "rspamd_proxy" {{
  bind_socket = "127.0.0.1:{port}"; count = 1; milter = yes;
  upstream "local" {{ default = yes; self_scan = yes; }}
}}
"""
_RULES = """
rspamd_config.JUNK = {
  score = 7, callback = function(task) return task:get_header("Keywords") == "junk" end
}
rspamd_config.DMARC_POLICY_ALLOW = {
  score = 0,
  callback = function(task)
    return task:get_header("Keywords") == "genuine", {task:get_from("mime")[1].domain, "reject"}
  end
}
"""


@contextmanager
def running_rspamd(milter_headers=None):
    """Yields the milter's address, as Postfix spells it. `milter_headers` replaces our recipe."""
    program = require("rspamd", "rspamd")
    require_root("Rspamd")
    with public_folder() as folder:
        port = free_port()
        recipe = shutil.copy(shipped("deploy") / "rspamd" / "milter_headers.conf", folder)
        if milter_headers:
            Path(recipe).write_text(milter_headers)
        settings = _SETTINGS.format(folder=folder, port=port, recipe=recipe, nobody=free_port())
        (folder / "rspamd.conf").write_text(settings)
        (folder / "rules.lua").write_text(_RULES)
        (folder / "suffixes").write_text("example\nnet\n")  # the full list takes long to compile
        shutil.chown(folder, "_rspamd")
        command = [program, "-f", "-u", "_rspamd", "-g", "_rspamd", "-c", folder / "rspamd.conf"]
        with subprocess.Popen([*command, f"--var=DBDIR={folder}"], process_group=0) as process:
            try:
                wait_until(lambda: process.poll() or is_listening(port), "Rspamd")
                assert process.poll() is None, (folder / "log").read_text()
                yield f"inet:127.0.0.1:{port}"
            finally:
                os.killpg(process.pid, signal.SIGKILL)  # it takes many seconds to stop gently
