import json
import subprocess
import sys

from tests.support.programs import require, require_root

# Runs in a network namespace of its own, where loopback carries two more addresses.
VISITOR = """
import json, socket, sys, pathlib
from tests.support.daemon import Site

def first_line(source, port, request):
    with socket.create_connection(("127.0.0.1", port), 60, (source, 0)) as connection:
        connection.sendall(request)
        return connection.makefile().readline()

settings = {"smtp": {"listen": "0.0.0.0:2525"}, "allowed_networks": ["192.0.2.1"]}
with Site(pathlib.Path(sys.argv[1]), http={"listen": "0.0.0.0:8080"}, **settings) as site:
    site.serve()
    print(json.dumps({
        source: [
            first_line(source, 2525, b"").split()[0],
            first_line(source, 8080, b"GET /metrics HTTP/1.0\\r\\n\\r\\n").split()[1],
        ]
        for source in ("127.0.0.1", "192.0.2.1", "192.0.2.2")
    }))
"""


def test_a_public_listener_serves_only_loopback_and_the_listed_networks(tmp_path, pytestconfig):
    ip = require("ip", "iproute2")
    require_root("network namespace")
    steps = ["link set lo up", "address add 192.0.2.1 dev lo", "address add 192.0.2.2 dev lo"]
    script = "".join(f"{ip} {step} && " for step in steps) + 'exec "$@"'
    command = ["unshare", "--net", "sh", "-c", script, "-", sys.executable, "-c", VISITOR, tmp_path]

    answers = json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))

    assert answers == {
        "127.0.0.1": ["220", "200"],
        "192.0.2.1": ["220", "200"],
        "192.0.2.2": ["421", "403"],
    }
