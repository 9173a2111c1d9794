"""Check that Postfix hands mail to spamd in the way that spamd expects, and takes it back."""

from collections.abc import Iterable

from spamd.files import shipped
from spamd.operations.doctor.findings import Findings, error, warning
from spamd.operations.doctor.postconf import Postfix, Service, names, read_postfix
from spamd.settings.schema import Settings

_STAGES = {"content_filter": "after-queue", "smtpd_proxy_filter": "before-queue"}
_ADD_LINES = f"add your stage's lines from {shipped('deploy') / 'postfix'}, then reload Postfix"


def check_postfix(settings: Settings) -> Findings:
    postfix = read_postfix()
    # Several services that inherit one mistake from main.cf make one finding.
    yield from dict.fromkeys(_check_services(postfix, settings))


def _check_services(postfix: Postfix, settings: Settings) -> Findings:
    smtp, servers = settings.smtp, postfix.running("smtpd")
    back = next((server for server in servers if names(server.name, smtp.next_hop)), None)
    proxied = [s for s in servers if s is not back and any(_hand_overs(s, settings))]
    miltered = [s for s in servers if _uses_milter(s, settings)]
    if not (proxied or miltered):
        listeners = " or ".join(str(a) for a in (smtp.listen, settings.milter.listen) if a)
        yield warning(f"Postfix hands no mail to spamd at {listeners}", _ADD_LINES)
    for server in (*proxied, *miltered):
        yield from _check_size(server, settings)
    for server in miltered:
        yield from _check_milter(server, settings)
    for server in proxied:
        yield from _check_hand_over(postfix, server, settings)
        if back:
            yield from _check_way_back(postfix, server, back, settings)
        else:
            yield error(f"no Postfix service takes mail back on {smtp.next_hop}", _ADD_LINES)
    if any(s.sends_to("content_filter", smtp.listen) for s in postfix.running("pickup")):
        yield warning(
            "content_filter also catches the mail that this host sends",
            "move it from main.cf to a -o option of the smtp service in master.cf",
        )


def _hand_overs(server: Service, settings: Settings) -> Iterable[str]:
    """The parameters by which `server` hands mail to the SMTP proxy."""
    return (name for name in _STAGES if server.sends_to(name, settings.smtp.listen))


def _milters(server: Service) -> list[str]:
    is_off = "no_milters" in server.words("receive_override_options")
    return [] if is_off else server.words("smtpd_milters")


def _uses_milter(server: Service, settings: Settings) -> bool:
    return any(names(milter, settings.milter.listen) for milter in _milters(server))


def _check_size(server: Service, settings: Settings) -> Findings:
    ours = settings.limits.message_bytes
    if server.size_limit() > ours:
        yield warning(
            f"Postfix accepts larger mail than spamd's limit of {ours:,} bytes",
            "raise limits.message_bytes, or set Postfix's message_size_limit below it",
        )


def _check_milter(server: Service, settings: Settings) -> Findings:
    address, jail = settings.milter.listen, server.values["queue_directory"]
    if address and address.path and server.chrooted and not address.path.is_relative_to(jail):
        yield error(
            f"Postfix's {server.name} service is chrooted, so it cannot reach {address}",
            "use a loopback port for milter.listen and smtpd_milters",
        )
    if any(_hand_overs(server, settings)):
        yield warning(
            "Postfix hands each message to spamd twice, as a milter and as a proxy",
            "keep only one of the two",
        )


def _check_hand_over(postfix: Postfix, server: Service, settings: Settings) -> Findings:
    for parameter in _hand_overs(server, settings):
        stage = _STAGES[parameter]
        if stage != settings.smtp.stage:
            harm = "bounce to forged senders" if stage == "after-queue" else "not be refused"
            yield error(
                f"Postfix uses {parameter}, but smtp.stage is {settings.smtp.stage}, "
                f"so rejected mail would {harm}",
                f"set smtp.stage to {stage}",
            )
        if stage == "after-queue":
            yield from _check_transport(postfix, server, settings)
        elif server.seconds("smtpd_proxy_timeout") <= settings.limits.reply_seconds:
            yield warning(
                "Postfix may give up before spamd answers, and the message would arrive twice",
                "keep limits.reply_seconds below Postfix's smtpd_proxy_timeout",
            )


def _check_transport(postfix: Postfix, server: Service, settings: Settings) -> Findings:
    name = server.values["content_filter"].partition(":")[0]
    transport = postfix.internal(name)
    if transport is None:
        yield error(f"content_filter names the transport {name}, which master.cf lacks", _ADD_LINES)
    elif transport.program != "smtp" or (settings.smtp.listen and settings.smtp.listen.path):
        yield error(
            f"the transport {name} cannot reach smtp.listen: it must speak SMTP, over TCP",
            "make it run smtp, and let spamd listen on a loopback port",
        )
    elif transport.values["smtp_send_xforward_command"].lower() != "yes":
        yield warning(
            "spamd is not told each message's client and queue id",
            f"give the transport {name} -o smtp_send_xforward_command=yes",
        )


def _check_way_back(
    postfix: Postfix, front: Service, back: Service, settings: Settings
) -> Findings:
    for parameter in _hand_overs(back, settings):
        yield error(
            f"mail loops: the service {back.name} hands filtered mail to spamd again",
            f"give that service -o {parameter}=",
        )
    if _milters(back):
        yield warning(
            f"the milters of {back.name} take every client for this host, "
            "so one that signs local mail would sign forgeries of your domain",
            "give that service -o smtpd_milters=, unless none of them trusts 127.0.0.1",
        )
    cleanup = postfix.internal(back.values["cleanup_service_name"]) or back
    limit = min(back.size_limit(), cleanup.size_limit())
    if limit <= front.size_limit() and limit != float("inf"):
        yield warning(
            f"mail near the size limit gains our fields, and {back.name} then refuses it",
            "give that service, and a cleanup service of its own, -o message_size_limit=0",
        )
    queued_twice = front.sends_to("content_filter", settings.smtp.listen)
    expansions = sum(map(_expands_addresses, [front, back] if queued_twice else [back]))
    if expansions == 0:
        yield error(
            "Postfix expands virtual aliases neither before nor after spamd",
            f"take no_address_mappings out of receive_override_options for {back.name}",
        )
    elif expansions == 2:
        yield warning(
            "Postfix expands aliases and adds Bcc copies twice, before and after spamd",
            "put no_address_mappings in receive_override_options on one side of spamd",
        )


def _expands_addresses(server: Service) -> bool:
    return "no_address_mappings" not in server.words("receive_override_options")
