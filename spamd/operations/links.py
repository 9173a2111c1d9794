"""Sign and check the links by which users reach their own page in the console.

A link names an address and when it expires, signed with a key in the state folder. Whoever holds
it is taken for that user, so it is mailed only to `own_address`. Deleting the key ends every link.
"""

import hmac
import re
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from pathlib import Path

from spamd.errors import SpamdError
from spamd.files import locked, replacing
from spamd.filtering.envelope import domain_name, split_address, user_of
from spamd.filtering.evidence.lists import entries_for
from spamd.settings.schema import Settings

LINK_DAYS = 7
_KEY_BYTES = 32
_SIGNATURE_DIGITS = 32  # half of SHA-256, as RFC 2104 section 5 allows

# No quoting, and neither `%` nor `!`, by which Postfix routes a local part on to another host.
_PLAIN_ADDRESS = re.compile(r"[\w#$&'*+/=?^`{|}~.-]{1,64}@[\w.-]{1,253}")


class BadLink(SpamdError):
    pass


def own_address(address: str, settings: Settings) -> str | None:
    """Return the one spelling of an address that surely leads to its user's mailbox, if any.

    Anyone can make up a `+detail`, and a mail server may deliver that elsewhere.
    """
    local_part = split_address(user_of(address, settings.users))[0]
    plain = f"{local_part}@{split_address(address)[1]}"
    is_same_user = user_of(plain, settings.users) == user_of(address, settings.users)
    return plain if is_same_user and _PLAIN_ADDRESS.fullmatch(plain) else None


def is_ours(address: str, settings: Settings) -> bool:
    """Say whether an address may get a link: mail to strangers can pass the filter too."""
    ours = {domain_name(one) for one in (*settings.identity.domains, *settings.users.local_domains)}
    return not settings.identity.domains or not ours.isdisjoint(entries_for(address))


def link_for(settings: Settings, address: str) -> str:
    """Return the URL of a user's held mail."""
    if not settings.http.public_url:
        raise SpamdError("users have no pages until http.public_url is set")
    name = urlsafe_b64encode(address.encode()).decode().rstrip("=")
    claim = f"{name}.{int(time.time() + LINK_DAYS * 86_400)}"
    token = f"{claim}.{_signature(settings, claim)}"
    return f"{settings.http.public_url.rstrip('/')}/user/{token}/quarantine"


def address_in_link(settings: Settings, token: str) -> str:
    """Return the address for which a link's token was made. BadLink says why it is no good."""
    claim, _, signature = token.rpartition(".")
    if not (token.isascii() and hmac.compare_digest(signature, _signature(settings, claim))):
        raise BadLink("this link does not work; a part of it may be missing")
    name, _, expiry = claim.partition(".")
    if int(expiry) < time.time():
        raise BadLink("this link has expired")
    return urlsafe_b64decode(f"{name}==").decode()


def _signature(settings: Settings, claim: str) -> str:
    key = _key(settings.state_dir / "console" / "link_key")
    return hmac.new(key, claim.encode(), "sha256").hexdigest()[:_SIGNATURE_DIGITS]


def _key(file: Path) -> bytes:
    """Read the key, or make it if it is missing or cut short. The digest may want it just then."""
    with locked(file.with_suffix(".lock")):
        if not file.exists() or file.stat().st_size < _KEY_BYTES:
            with replacing(file) as new:
                new.write(secrets.token_bytes(_KEY_BYTES))
        return file.read_bytes()
