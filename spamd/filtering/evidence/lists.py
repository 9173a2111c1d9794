"""What the postmaster has settled in advance: the allow and block lists, logins, and the test line.

Anyone can write any sender, so an allow list matches only one that is authentic, or comes from the
network to which its entry is tied. A block list matches any.
"""

from collections import defaultdict
from collections.abc import Iterable

from spamd.filtering.decision import Reason, Rule, Verdict
from spamd.filtering.envelope import domain_name, parse_ip, split_address
from spamd.filtering.evidence import Finding, Mail, Source
from spamd.filtering.published import Entries, Published
from spamd.settings.schema import Network, Settings

LOGGED_IN = Rule("logged-in", "its sender logged in to the mail server", Verdict.HAM)
TEST_LINE = Rule("gtube", "it holds the test line", Verdict.SPAM)
BLOCK_NETWORK = Rule("block-network", "it came from a blocked network", Verdict.SPAM)
ALLOW_NETWORK = Rule("allow-network", "it came from an allowed network", Verdict.HAM)
BLOCK_SENDER = Rule("block-sender", "its sender is blocked", Verdict.SPAM)
ALLOW_SENDER = Rule("allow-sender", "its sender is allowed, and proven", Verdict.HAM)

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
LONGEST_DOMAIN = 255  # RFC 5321, 4.5.3.1.2

_Match = tuple[str, str | None]  # one of `Entries`


class LoggedIn(Source):
    rules = (LOGGED_IN,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        return [Finding(Reason(LOGGED_IN))] if mail.envelope.login else []


class Gtube(Source):
    rules = (TEST_LINE,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        return [Finding(Reason(TEST_LINE))] if GTUBE in mail.extract.text else []


class BlockedNetworks(Source):
    rules = (BLOCK_NETWORK,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        network = network_of(mail.envelope.client_address, self.settings.trust.block_networks)
        return [Finding(Reason(BLOCK_NETWORK, str(network)))] if network else []


class AllowedNetworks(Source):
    rules = (ALLOW_NETWORK,)

    def examine(self, mail: Mail) -> Iterable[Finding]:
        network = network_of(mail.envelope.client_address, self.settings.trust.allow_networks)
        return [Finding(Reason(ALLOW_NETWORK, str(network)))] if network else []


class ListedSenders(Source):
    """The lists in the settings, the site's and each recipient's own, taken together.

    The narrowest matching entry wins; of two as narrow, the block.
    """

    rules = (BLOCK_SENDER, ALLOW_SENDER)

    def __init__(self, settings: Settings, published: Published) -> None:
        super().__init__(settings, published)
        self._configured: Entries = {
            **dict.fromkeys(map(entry_of, settings.trust.allow_senders), ""),
            **dict.fromkeys(map(entry_of, settings.trust.block_senders)),
        }

    def allows(self, address: str) -> bool:
        """Whether the site allows this sender on proof alone. One tied to a network has none."""
        return _allows(self._configured, address) or _allows(self.published.lists.site, address)

    def users_who_allow(self, mail: Mail, address: str) -> frozenset[str]:
        """The recipients whose own lists allow this sender on proof alone."""
        lists = self.published.lists
        owners = lists.users.keys() & mail.users.values()
        return frozenset(user for user in owners if _allows(lists.of_user(user), address))

    def examine(self, mail: Mail) -> Iterable[Finding]:
        for (entry, networks), users in sorted(self._matches(mail).items(), key=_precedence):
            if networks is None:
                yield Finding(Reason(BLOCK_SENDER, entry), users)
                if users is None:
                    return
            elif network_of(mail.envelope.client_address, [*map(Network, networks.split())]):
                yield Finding(Reason(ALLOW_SENDER, entry), users)
            else:
                yield from mail.if_authentic(Finding(Reason(ALLOW_SENDER, entry), users))

    def _matches(self, mail: Mail) -> dict[_Match, frozenset[str] | None]:
        """Return each entry that covers the sender, with its users; None is the site."""
        published = self.published.lists
        owners = published.users.keys() & mail.users.values()
        if not (self._configured or published.site or owners):
            return {}
        allowable = entries_for(mail.author) if mail.author else []
        # A From field that is malformed or has several addresses earns no trust, but is blocked.
        others = {mail.envelope.sender, *(one.address for one in mail.extract.authors.mailboxes)}
        blockable = {
            *allowable,
            *(entry for one in others - {mail.author} for entry in entries_for(one)),
        }

        def matches_in(listed: Entries) -> list[_Match]:
            found = blockable & listed.keys()
            return [(e, listed[e]) for e in found if listed[e] is None or e in allowable]

        of_users = defaultdict(list)
        for user in owners:
            for match in matches_in(published.of_user(user)):
                of_users[match].append(user)
        of_site = dict.fromkeys(matches_in(self._configured) + matches_in(published.site))
        return {match: frozenset(users) for match, users in of_users.items()} | of_site


def _allows(listed: Entries, address: str) -> bool:
    return bool(listed) and any(listed.get(entry) == "" for entry in entries_for(address))


def _precedence(found: tuple[_Match, object]) -> tuple[bool, int, bool, str]:
    (entry, networks), _ = found
    return "@" not in entry, -len(entry), networks is not None, entry


def network_of(client: str | None, networks: Iterable[Network]) -> Network | None:
    """The first of `networks` that holds the client's address."""
    if not (client and networks):
        return None
    address = parse_ip(client)
    return next((network for network in networks if address and address in network.range), None)


def entry_of(text: str) -> str:
    """Spell an address or a domain as the lists keep it."""
    return "@".join(split_address(text)) if "@" in text[1:] else domain_name(text.lstrip("@."))


def entries_for(address: str) -> list[str]:
    """The address, its domain and every parent of that domain."""
    local_part, domain = split_address(address)
    labels = domain[-LONGEST_DOMAIN:].split(".")
    return [f"{local_part}@{domain}", *(".".join(labels[n:]) for n in range(len(labels)))]
