"""Look behind the site's own gateways and backup MXs, which `trust.relays` names."""

from collections.abc import Sequence

from msgspec.structs import replace

from spamd.filtering.envelope import Envelope, IpAddress, parse_ip
from spamd.mail.trace import read_hops
from spamd.settings.schema import Network


def behind_relays(envelope: Envelope, raw: bytes, relays: Sequence[Network]) -> Envelope:
    """Put the client that a relay recorded in the relay's place. Its own mail has no client."""

    def is_relay(address: IpAddress | None) -> bool:
        return address is not None and any(address in relay.range for relay in relays)

    if not (relays and is_relay(envelope.client)):
        return envelope
    for hop in read_hops(raw):
        client = parse_ip(hop.client_address or "")
        if hop.has_logged_in or client is None:
            break
        if not (is_relay(client) or client.is_loopback):  # a relay's filters hand back on loopback
            return replace(envelope, client_address=str(client))
    return replace(envelope, client_address=None)
