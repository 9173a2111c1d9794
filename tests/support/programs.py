"""Find the programs that tests run, and wait for them."""

import os
import random
import shutil
import socket
import time
from pathlib import Path

import pytest

# Below the range from which the kernel numbers outgoing connections.
_PORTS = range(12_000, 32_000)
_claims = []


def require(program, package, folders=()):
    """The path of `program`; without it, the test is skipped and names the Debian package."""
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", ""), "/usr/sbin"])
    return Path(shutil.which(program, path=path) or pytest.skip(f"needs the {package} package"))


def require_root(program):
    if os.geteuid() != 0:
        pytest.skip(f"a private {program} needs root")


def free_port():
    """A loopback port that no other test process will be given while this one lives."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        del _claims[:-200]
        return port


def wait_until(condition, what="the condition", timeout=60):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
