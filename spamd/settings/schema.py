"""Every setting with its type and default, and the places in the state folder that follow.

The comment on a key is its manual: `make reference` writes `config/spamd.yaml` from this file. A
type's description is the remedy that an error offers: "write ...".
"""

import os
import re
from ipaddress import IPv4Address, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from spamd.sockets import Address

MIB = 1024 * 1024
LISTENERS = ("smtp", "lmtp", "milter", "submission", "spamc", "local", "http")
TUNABLE_RULES = (
    *("forged-domain", "forged-name", "look-alike", "forged-sender", "unproven-sender"),
    *("similar-domain", "program", "upstream", "listed-client", "listed-link"),
)


class Section(Struct, frozen=True, kw_only=True):
    """A group of keys. `__post_init__` raises Conflict if they do not fit together."""


class Conflict(Exception):
    """Keys that are each valid but wrong together."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


Probability = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1, like 0.9")]
Count = Annotated[int, Meta(ge=0, description="a whole number, digits only")]
Positive = Annotated[int, Meta(ge=1, description="a whole number from 1 up, digits only")]
Seconds = Annotated[float, Meta(gt=0, le=1e6, description="a number of seconds, without a unit")]
Days = Annotated[float, Meta(ge=0, le=1e5, description="a number of days, without a unit")]
Hour = Annotated[int, Meta(ge=0, le=23, description="an hour of the day, from 0 to 23")]
OneAddress = Annotated[
    str, Meta(pattern=r"(?a)^[\w.+-]+@[\w.-]+\Z", description="an address, like it@example.com")
]
Workers = Annotated[int, Meta(ge=1, le=256, description="a whole number from 1 to 256")]
Mode = Annotated[str, Meta(pattern=r"^(0o?)?[0-7]{3}$", description="an octal mode, like 0660")]
Word = Annotated[
    str, Meta(pattern=r"^[^\s,;]+\Z", description="one name, without spaces or commas")
]


SubjectTag = Annotated[
    str, Meta(pattern=r"^[^\x00-\x1f\x7f]{1,60}\Z", description='a short tag in quotes: "[SPAM]"')
]
_DOMAIN = r"^[\w-]+(\.[\w-]+)+\.?\Z"
Domain = Annotated[str, Meta(pattern=_DOMAIN, description="one domain, like example.com")]
Mailboxes = Annotated[
    str,
    Meta(
        pattern=r"^[^\s,;*<>/]*[^\s,;*<>/@.]\.?\Z",
        description="one address or domain to an entry, like sales@example.com or example.com",
    ),
]
PublicUrl = Annotated[
    str,
    Meta(
        pattern=r"^https?://([0-9A-Za-z.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?/?\Z",
        description="a scheme and a host with no path, like https://spam.example.com",
    ),
]


class Network:
    """An IP network, or a single address."""

    def __init__(self, text: str) -> None:
        self.range = ip_network(text.replace("[", "").replace("]", ""), strict=False)

    def __repr__(self) -> str:
        return str(self.range)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.range == other.range

    def __hash__(self) -> int:
        return hash(self.range)


class DnsServer:
    """An IP address, with or without a port."""

    def __init__(self, text: str) -> None:
        has_port = text.count(":") == 1 or "]:" in text
        address = Address.parse(text) if has_port else Address(text.strip("[]"), 53)
        self.host, self.port = str(ip_address(address.host)), address.port

    def __repr__(self) -> str:
        return str(Address(self.host, self.port))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DnsServer) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


class Blocklist:
    """A DNS zone, and maybe the answers that count, as in Postfix: `ZONE=127.0.0.[2..9;11]`."""

    def __init__(self, text: str) -> None:
        zone, equals, codes = text.partition("=")
        self.zone, self._text = zone.strip(". ").lower(), text
        self._octets = [_numbers(octet) for octet in re.findall(r"\[.*?\]|[^.\s]+", codes)]
        if not re.match(_DOMAIN, self.zone) or (equals and len(self._octets) != 4):
            raise ValueError(f"{text!r} is not a zone")

    def counts(self, code: IPv4Address) -> bool:
        return all(code.packed[at] in wanted for at, wanted in enumerate(self._octets))

    def __repr__(self) -> str:
        return self._text


def _numbers(pattern: str) -> set[int]:
    spans = [span.split("..") for span in pattern.strip("[]").split(";")]
    return {n for span in spans for n in range(256) if int(span[0]) <= n <= int(span[-1])}


class RecipientPolicy(Section, frozen=True):
    """What differs for one domain or recipient. A key that is left out is inherited."""

    threshold: Probability | None = None
    reject_threshold: Probability | Literal["never", "inherit"] | None = "inherit"
    """As for the site, null means never."""
    opt_out: bool | None = None

    def __post_init__(self) -> None:
        _check_order(self.threshold, self.reject_threshold)


class PolicySettings(Section, frozen=True):
    threshold: Probability = 0.9  # above this, mail is spam and is tagged
    # Above this, it is refused or quarantined; 0.9999 is a careful choice.
    reject_threshold: Probability | None = None
    # Put before the subject of spam, such as "[SPAM]"; this breaks DKIM.
    subject_tag: SubjectTag | None = None
    # X-Spam and X-Bogosity, for rules written for Rspamd or bogofilter.
    extra_fields: tuple[Literal["X-Spam", "X-Bogosity"], ...] = ()
    shadow: bool = False  # add only X-Spam-Probability, and change or refuse nothing
    # For rules that only tag, such as {forged-domain: reject, program: ignore}.
    rules: dict[str, Literal["tag", "reject", "ignore"]] = {}
    # What differs for a domain or an address, such as:
    #   example.org: {threshold: 0.99, reject_threshold: never}
    #   abuse@example.com: {opt_out: true}
    recipients: dict[Mailboxes, RecipientPolicy] = {}

    def __post_init__(self) -> None:
        _check_order(self.threshold, self.reject_threshold)
        for name in self.rules.keys() - TUNABLE_RULES:
            raise Conflict(f"rules.{name}", f"no such rule; use one of {', '.join(TUNABLE_RULES)}")


class UserSettings(Section, frozen=True):
    detail_delimiters: str = "+"  # sales+news@example.com is sales@example.com
    # Domains in which sales@DOMAIN and the login `sales` are one user.
    local_domains: tuple[Word, ...] = ()


class TrustSettings(Section, frozen=True):
    # The name with which your own server starts Authentication-Results. For the milter, set it only
    # if that server removes inbound fields that claim the same name.
    authserv_id: Word | None = None
    # What Rspamd or SpamAssassin in front of us calls spam stays spam.
    upstream_verdict: bool = False
    # Your gateways and backup MXs, as networks. The client is read from their Received fields.
    relays: tuple[Network, ...] = ()
    # Addresses and domains; they match only when authenticated.
    allow_senders: tuple[Mailboxes, ...] = ()
    allow_networks: tuple[Network, ...] = ()  # clients whose mail is never spam
    block_senders: tuple[Mailboxes, ...] = ()  # addresses and domains, in From or the envelope
    block_networks: tuple[Network, ...] = ()


class IdentitySettings(Section, frozen=True):
    domains: tuple[Domain, ...] = ()  # ours: mail from outside that claims one must prove it
    # Display names, each with the addresses and domains that may use it, such as:
    #   Head Office: [head@example.com, notifications.example]
    protected_names: dict[str, tuple[Mailboxes, ...]] = {}


class DnsSettings(Section, frozen=True):
    # The system's; or a list of IP or IP:PORT; [] asks nobody.
    servers: tuple[DnsServer, ...] | None = None


class BlocklistSettings(Section, frozen=True):
    links: tuple[Blocklist, ...] = ()  # asked about the domains that a message links to
    # Asked about the client; ZONE=127.0.0.[2..9] counts only those answers.
    clients: tuple[Blocklist, ...] = ()


def _check_order(threshold: float | None, reject_threshold: float | str | None) -> None:
    if threshold and isinstance(reject_threshold, float) and reject_threshold < threshold:
        raise Conflict(
            "reject_threshold",
            f"{reject_threshold} is below the threshold ({threshold}); raise it or lower that",
        )


class ScorerSettings(Section, frozen=True):
    # Adaptive, textbook or multinomial.
    method: Literal["adaptive", "textbook", "multinomial"] = "adaptive"
    minimum_lessons: Positive = 50  # of spam and of ham; with fewer, the verdict is `untrained`
    lemmatise: str | None = None  # a language code, such as en; needs the `lemmas` extra
    stop_words: Path | None = None  # a file of words and names to ignore, one a line
    # Laplace smoothing. This key and the next two are for textbook and multinomial only.
    alpha: Annotated[float, Meta(ge=0, le=1e6, description="a number from 0 up, like 1")] = 1.0
    # A probability, or `measured`; null is the method's custom.
    prior: Probability | Literal["measured"] | None = None
    pairs: bool = False  # also count pairs of adjacent words


class ListenerSettings(Section, frozen=True):
    listen: Address | None = None
    mode: Mode = "0660"  # any listener on a Unix socket takes a mode and a group
    group: Word | None = None


class SmtpSettings(ListenerSettings, frozen=True):
    listen: Address | None = Address("127.0.0.1", 10025)  # null turns off any listener but `local`
    next_hop: Address = Address("127.0.0.1", 10026)  # where Postfix takes filtered mail back
    # after-queue (content_filter): rejected mail is quarantined, never bounced.
    # before-queue (smtpd_proxy_filter): rejected mail gets 550.
    stage: Literal["after-queue", "before-queue"] = "after-queue"


class LmtpSettings(ListenerSettings, frozen=True):
    next_hop: Address = Address(path=Path("/run/dovecot/lmtp"))


class SpamcSettings(ListenerSettings, frozen=True):
    allow_tell: bool = False  # whether its clients may teach


class LocalSettings(ListenerSettings, frozen=True):
    mode: Mode = "0666"
    # Logins, uids or group:NAME; root and the daemon's user always may.
    teachers: tuple[Word, ...] = ()


class HttpSettings(ListenerSettings, frozen=True):
    listen: Address | None = Address("127.0.0.1", 9783)
    host_names: tuple[Word, ...] = ()  # further names under which browsers reach the console
    # Turns on users' pages and the digest; like https://spam.example.com.
    public_url: PublicUrl | None = None
    # Proxies whose X-Forwarded-For names the client, like [127.0.0.1].
    trusted_proxies: tuple[Network, ...] = ()


class LimitSettings(Section, frozen=True):
    message_bytes: Positive = 200 * MIB  # keep this above the mail server's own limit
    bytes_in_flight: Positive = 512 * MIB  # all the mail that one worker holds at once
    recipients: Positive = 10_000
    connections: Positive = 1_000  # for each worker
    silence_seconds: Seconds = 600  # a client that sends nothing for this long is dropped
    reply_seconds: Seconds = 80  # from the end of a message to our answer; Postfix waits 100
    analysis_seconds: Seconds = 10  # a message that takes longer to score passes unscored
    lookup_seconds: Seconds = 5  # how long a message may wait for DNS; no answer decides nothing
    learner_seconds: Seconds = 600  # a learner that is silent for this long is replaced


class QuarantineSettings(Section, frozen=True):
    keep_days: Days = 30  # 0 keeps held mail for ever
    # Local time; users are mailed only once http.public_url is set.
    digest_hours: tuple[Hour, ...] = (8,)
    digest_from: OneAddress | None = None  # postmaster@ each user's domain


class LearningSettings(Section, frozen=True):
    retrain_every_days: Days = 1  # 0: only when lessons call for it
    expire_after_days: Days = 730  # 0: never
    keep_at_least: Count = 2_000  # lessons of each label that never expire
    keep_at_least_per_user: Count = 10
    token_limit: Positive = 4_000_000  # the most tokens that workers hold in memory
    watch_spam: tuple[Path, ...] = ()  # folders whose new messages are learned as spam
    watch_ham: tuple[Path, ...] = ()
    watch_every_seconds: Seconds = 60
    # Addresses that nobody uses, so all their mail is learned as spam.
    trap_addresses: tuple[Word, ...] = ()


class MailboxSettings(Section, frozen=True):
    root: str | None = None  # swept nightly: a folder, or imaps://LOGIN@HOST
    users_file: Path | None = None  # these three are for IMAP
    password_file: Path | None = None
    ca_file: Path | None = None
    # Local time.
    sweep_hour: Annotated[int, Meta(ge=0, le=23, description="an hour from 0 to 23")] = 3
    sample: Positive = 15_000  # the most lessons of each label from a first sweep or a command
    nightly_sample: Positive = 500  # and from each later night

    @property
    def is_imap(self) -> bool:
        return (self.root or "").lower().startswith(("imap://", "imaps://"))


class CorrespondentSettings(Section, frozen=True):
    keep_days: Days = 730  # after the last message to them; 0 keeps none


class HistorySettings(Section, frozen=True):
    keep_days: Days = 30  # 0 keeps no history
    # Whose words are kept: none, suspect (spam and unsure), or all.
    keep_text: Literal["none", "suspect", "all"] = "suspect"


class Settings(Section, frozen=True):
    # The database, model, queues and quarantine. By default `state`, or systemd's StateDirectory.
    state_dir: Path = Path("state")
    # null is SQLite in state_dir. Several hosts can share postgresql://USER:PASSWORD@HOST/NAME.
    database: str | None = None
    # Processes that filter mail. By default one for each CPU.
    workers: Workers = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    # Who may connect besides loopback, such as [192.0.2.0/24]. Everyone else is turned away.
    allowed_networks: tuple[Network, ...] = ()
    # info logs each message; warning and error log only trouble; debug adds each connection.
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    policy: PolicySettings = field(default_factory=PolicySettings)
    smtp: SmtpSettings = SmtpSettings()
    lmtp: LmtpSettings = LmtpSettings()  # a proxy in front of Dovecot
    milter: ListenerSettings = ListenerSettings()
    # A milter that only notes whom your users write to.
    submission: ListenerSettings = ListenerSettings()
    spamc: SpamcSettings = SpamcSettings()  # SpamAssassin's protocol, for spamc and Exim
    # For `spamd filter`, and for `spamd learn` run by a mail user. By default the socket is in
    # state_dir, which no other user can enter.
    local: LocalSettings = LocalSettings()
    http: HttpSettings = HttpSettings()  # /metrics, /healthz, /readyz and the console
    users: UserSettings = UserSettings()
    trust: TrustSettings = TrustSettings()
    identity: IdentitySettings = field(default_factory=IdentitySettings)
    dns: DnsSettings = DnsSettings()
    # DNS zones; none by default, since each has its own terms of use.
    blocklists: BlocklistSettings = BlocklistSettings()
    scorer: ScorerSettings = ScorerSettings()
    learning: LearningSettings = LearningSettings()
    mailboxes: MailboxSettings = MailboxSettings()  # for `learn --mailboxes`, and its nightly sweep
    correspondents: CorrespondentSettings = CorrespondentSettings()
    history: HistorySettings = HistorySettings()
    quarantine: QuarantineSettings = QuarantineSettings()
    limits: LimitSettings = LimitSettings()

    def __post_init__(self) -> None:
        for name, proxy in (("smtp", self.smtp), ("lmtp", self.lmtp)):
            if proxy.listen and proxy.next_hop in (self.smtp.listen, self.lmtp.listen):
                raise Conflict(
                    f"{name}.next_hop",
                    f"{proxy.next_hop} is where spamd itself listens, so mail would loop; "
                    "name the port on which the mail server takes filtered mail back",
                )
        if self.local.listen and not self.local.listen.path:
            raise Conflict("local.listen", "must be a Unix socket; write unix:PATH")

    @property
    def our_domains(self) -> set[str]:
        return {
            name.lower().rstrip(".") for name in self.identity.domains + self.users.local_domains
        }

    @property
    def local_socket(self) -> Address:
        return self.local.listen or Address(path=self.state_dir / "spamd.sock")

    @property
    def listeners(self) -> dict[str, Address]:
        """The address of each listener that is on, by the name of its section."""
        given = {name: getattr(self, name).listen for name in LISTENERS}
        given["local"] = self.local_socket
        return {name: address for name, address in given.items() if address}

    @property
    def snapshot_dir(self) -> Path:
        return self.state_dir / "snapshot"

    @property
    def layers_dir(self) -> Path:
        return self.state_dir / "users"

    @property
    def address_books_dir(self) -> Path:
        return self.state_dir / "correspondents"

    @property
    def sent_spool(self) -> Path:
        return self.state_dir / "spool" / "sent"

    @property
    def lesson_spool(self) -> Path:
        return self.state_dir / "spool" / "lessons"

    @property
    def history_spool(self) -> Path:
        return self.state_dir / "spool" / "history"

    @property
    def quarantine_dir(self) -> Path:
        return self.state_dir / "quarantine"
