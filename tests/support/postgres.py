"""A private Postgres on loopback, and fixtures that run a test on both databases.

Import the fixtures into a conftest.py. A test that takes `database_url` runs once on SQLite (None)
and once on an empty Postgres database; `postgres_url` gives only the latter.
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.support.programs import free_port, require, wait_until

PASSWORD = "not-for-the-log"


class PostgresServer:
    def __init__(self, *, durable=False, tls=False):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = require("initdb", "postgresql", versions).resolve().parent
        self._durable, self._tls = durable, tls
        self._numbers = count()
        self._process = None
        self.port = free_port()
        # Postgres refuses to run as root, and nobody else may enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="spamd-postgres-"))
        self._options = {"cwd": self._folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        options = "--username=spamd --pwfile=password --auth=password --encoding=UTF8 --no-locale"
        command = [self._programs / "initdb", *options.split(), "--no-sync", "data"]
        subprocess.run(command, check=True, capture_output=True, **self._options)
        if self._tls:
            self._certify()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        command += ["-p", str(self.port), "-c", f"fsync={self._durable}", "-c", f"ssl={self._tls}"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, stderr=log, **self._options)
        wait_until(self._answers, "Postgres")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def url(self, name):
        return f"postgresql://spamd:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name = f"site{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def _certify(self):
        """A certificate for 127.0.0.1 that is its own authority."""
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 "
            "-keyout data/server.key -out data/server.crt"
        )
        command = [require("openssl", "openssl"), *request.split()]
        subprocess.run(command, check=True, capture_output=True, **self._options)
        self.certificate = self._folder / "data/server.crt"

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None
