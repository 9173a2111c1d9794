"""Connect to Postgres by a URL as libpq reads it, and keep any text whatever the server's encoding.

No error quotes the URL: in a broken one, any part may be the password.
"""

import codecs
import os
import re
import ssl
from functools import partial
from itertools import zip_longest
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Engine, create_engine, event

from spamd.errors import SettingsError

# Notice a server that has vanished, unless the URL says otherwise.
_TIME_LIMITS = {"connect_timeout": "5", "keepalives_idle": "20", "tcp_user_timeout": "30000"}

# libpq would end a password at a `/`, which generated ones often hold.
_URL = re.compile(r"[\w+]+://(?:([^:/]*)(?::((?:(?!\?\w+=)[^@])*))?@)?(.*)", re.DOTALL)
_STRAY_OPTION = re.compile(r"[&;\s]\w+=|password=")

# What the server's encoding lacks is stored as this control character and six hex digits.
_ESCAPE = "\x1a"
_ESCAPED = re.compile(_ESCAPE + "((?:0[0-9a-f]|10)[0-9a-f]{4})")


def engine_for(url: str, patience: float) -> tuple[Engine, str]:
    """Return an engine, and a name for the database that is safe to show."""
    given = _parameters(url)
    parameters = _TIME_LIMITS | _trusted_authorities(given) | given | {"client_encoding": "utf8"}
    engine = create_engine(
        "postgresql+psycopg://", connect_args=parameters, pool_pre_ping=True, hide_parameters=True
    )
    event.listen(engine, "connect", partial(_configure, patience))
    return engine, _name(given)


def _parameters(url: str) -> dict[str, str]:
    parts = _URL.fullmatch(url)
    assert parts
    user, password, rest = parts.groups()
    if "@" in rest.partition("?")[0]:
        raise SettingsError("database: has more than one @; in a password, write it as %40")
    try:
        found = {key: str(v) for key, v in conninfo_to_dict(f"postgresql://@{rest}").items()}
    except (psycopg.Error, UnicodeError) as error:
        unknown = re.search(r'invalid URI query parameter: "(\w+)"', str(error))
        if unknown and "password=" not in rest:
            raise SettingsError(
                f"database: libpq has no option {unknown[1]}; check its spelling"
            ) from None
        raise SettingsError(
            "database: libpq cannot read it; write options as ?NAME=VALUE&NAME=VALUE, and % as %25"
        ) from None
    found = {key: unquote(v) for key, v in (("user", user), ("password", password)) if v} | found
    if any(_STRAY_OPTION.search(found.get(key, "")) for key in ("user", "host", "port", "dbname")):
        raise SettingsError("database: its options must start with ?, as in /spamd?sslmode=require")
    if not all(re.fullmatch("[0-9]{0,5}", port) for port in found.get("port", "").split(",")):
        raise SettingsError("database: its port is not a number; write HOST:5432")
    return found


def _trusted_authorities(given: dict[str, str]) -> dict[str, str]:
    """Check a certificate against the system's authorities, unless libpq has been given its own."""
    has_own = "service" in given or "PGSSLROOTCERT" in os.environ
    if has_own or os.access(os.path.expanduser("~/.postgresql/root.crt"), os.R_OK):  # noqa: PTH111
        return {}
    # Not for `verify-ca`, which any holder of a public certificate would then pass.
    is_wanted = given.get("sslmode", os.environ.get("PGSSLMODE")) == "verify-full"
    bundle = ssl.get_default_verify_paths().cafile
    return {"sslrootcert": bundle} if is_wanted and bundle else {}


def _name(given: dict[str, str]) -> str:
    places = zip_longest(given.get("host", "").split(","), given.get("port", "").split(","))
    hosts = ",".join(f"{host or ''}:{port}" if port else host or "" for host, port in places)
    user = f"{given['user']}@" if "user" in given else ""
    return f"postgresql://{user}{hosts}/{given.get('dbname', '')}"


def _configure(patience: float, connection: psycopg.Connection[Any], _: object) -> None:
    # The keepalives make the server release the locks of a host that has vanished.
    connection.execute(
        f"SET lock_timeout = {round(patience * 1000)}; SET tcp_keepalives_idle = 20;"
        "SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
    )
    # SQL_ASCII is no encoding: it stores our UTF-8 as it comes.
    if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
        connection.execute(
            "SELECT set_config('client_encoding', current_setting('server_encoding'), false)"
        )
        _escape_text(connection)
    connection.commit()


def _escape_text(connection: psycopg.Connection[Any]) -> None:
    """Escape what the encoding lacks on the way in, and restore it on the way out."""
    encoding = connection.info.encoding

    class Escaping(Dumper):
        def dump(self, text: str) -> bytes:
            return text.replace(_ESCAPE, _escaped(_ESCAPE)).encode(encoding, __name__)

    class Restoring(Loader):
        def load(self, data: Buffer) -> str:
            return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), str(data, encoding))

    codecs.register_error(__name__, _escape_unencodable)
    connection.adapters.register_dumper(str, Escaping)
    connection.adapters.register_loader("text", Restoring)


def _escape_unencodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return _escaped(error.object[error.start : error.end]), error.end


def _escaped(text: str) -> str:
    return "".join(f"{_ESCAPE}{ord(char):06x}" for char in text)
