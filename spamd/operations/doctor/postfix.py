"""Check that Postfix hands mail to spamd in the way that spamd expects, and takes it back."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from spamd.errors import SpamdError
from spamd.operations.doctor.findings import Findings, error, warning
from spamd.operations.doctor.postconf import (
    Postfix,
    Service,
    access_tables,
    names,
    queue_actions,
    read_postfix,
    removes_field,
    restrictions,
)
from spamd.settings.schema import Settings
from spamd.sockets import Address

_STAGES = {"content_filter": "after-queue", "smtpd_proxy_filter": "before-queue"}
_ADD_LINES = "add the lines that spamd init --print shows, then reload Postfix"
_LOOPBACK = ("127.", "[::1]", "localhost:")
_LOCAL_TRANSPORTS = ("virtual_transport", "mailbox_transport", "local_transport")


def check_postfix(settings: Settings) -> Findings:
    try:
        postfix = read_postfix()
    except SpamdError:
        if settings.smtp.listen or settings.milter.listen:
            raise
        return  # this site may not use Postfix at all
    # Several services that inherit one mistake from main.cf make one finding.
    yield from dict.fromkeys(_check_services(postfix, settings))


def _check_services(postfix: Postfix, settings: Settings) -> Findings:
    smtp, servers = settings.smtp, postfix.running("smtpd")
    back = next((server for server in servers if names(server.name, smtp.next_hop)), None)
    proxied = [s for s in servers if s is not back and any(_hand_overs(s, settings))]
    miltered = [s for s in servers if _uses_milter(s, settings)]
    if (smtp.listen or settings.milter.listen) and not (proxied or miltered):
        listeners = " or ".join(str(a) for a in (smtp.listen, settings.milter.listen) if a)
        yield warning(f"Postfix hands no mail to spamd at {listeners}", _ADD_LINES)
    for server in (*proxied, *miltered):
        yield from _check_size(server, settings)
        yield from _check_milter_sockets(server, settings)
        yield from _check_trust(postfix, server, settings)
    for server in miltered:
        yield from _check_milter(server, settings)
    for server in servers:
        yield from _check_watcher(server, settings)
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
    lmtp, listen = postfix.internal("lmtp"), settings.lmtp.listen
    if lmtp and listen and any(lmtp.sends_to(name, listen) for name in _LOCAL_TRANSPORTS):
        yield from _check_source_address(lmtp, listen, settings)
    for pipe in postfix.running("pipe"):
        yield from _check_pipe(pipe)


def _check_watcher(server: Service, settings: Settings) -> Findings:
    for milter in server.milters():
        address, *options = re.findall(r"[^\s,{}]+", re.sub(r"\s*=\s*", "=", milter)) or [""]
        own = dict(option.split("=", 1) for option in options if "=" in option)
        action = own.get("default_action") or server.values["milter_default_action"]
        if names(address, settings.submission.listen) and action != "accept":
            yield warning(
                f"while spamd is down, your users cannot send through {server.name}",
                f"give the milter {address} default_action=accept, as spamd init --print shows",
            )


def _check_pipe(pipe: Service) -> Findings:
    if re.search(r"spamd(-filter)? .*filter .*sendmail", pipe.arguments):
        yield (error if pipe.words("non_smtpd_milters") else warning)(
            f"the transport {pipe.name} hands mail back through sendmail, so forgeries are signed "
            "as local mail by non_smtpd_milters, and aliases and Bcc copies apply twice",
            f"filter after the queue instead: {_ADD_LINES}",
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


def _check_trust(postfix: Postfix, server: Service, settings: Settings) -> Findings:
    """A proxy tells our server's results by their place. A milter cannot see Postfix's Received."""
    is_before_queue = server.sends_to("smtpd_proxy_filter", settings.smtp.listen)
    if settings.trust.upstream_verdict and is_before_queue and _milters(server):
        yield warning(
            "before the queue, milters see a message after spamd, so their verdict is not read",
            "filter after the queue, or as the last milter",
        )
    if not (name := settings.trust.authserv_id) or is_before_queue:
        return
    cleanup = postfix.internal(server.values["cleanup_service_name"]) or server
    is_checked = "no_header_body_checks" not in server.words("receive_override_options")
    is_removed = is_checked and removes_field(cleanup, f"Authentication-Results: {name}; spf=pass")
    if _uses_milter(server, settings):
        if not is_removed:
            yield error(
                f"anyone can write Authentication-Results as {name}, and the milter believes them",
                "remove such fields with header_checks, or set trust.authserv_id to null",
            )
    elif is_removed and "check_policy_service" in restrictions(server):
        yield warning(
            "header_checks also delete the Authentication-Results of your policy service",
            "take that line out; spamd believes only results above Postfix's Received field",
        )


def _check_milter_sockets(server: Service, settings: Settings) -> Findings:
    """A socket's path means one thing inside the chroot and another outside it."""
    for milter in _milters(server):
        kind, _, path = milter.partition(":")
        if kind in ("unix", "local") and not names(milter, settings.milter.listen):
            jail = Path(server.values["queue_directory"])
            inside, outside = jail / path.lstrip("/"), jail / path
            seen, unseen = (inside, outside) if server.chrooted else (outside, inside)
            if unseen.exists() and not seen.exists():
                yield error(
                    f"the service {server.name} cannot reach the milter {milter}, so mail gets 451",
                    f"set its chroot column in master.cf to {'n' if server.chrooted else 'y'}",
                )


def _check_hand_over(postfix: Postfix, server: Service, settings: Settings) -> Findings:
    for parameter in _hand_overs(server, settings):
        stage = _STAGES[parameter]
        if stage != settings.smtp.stage:
            yield error(
                f"Postfix uses {parameter}, but smtp.stage is {settings.smtp.stage}, "
                "so rejected mail is not refused",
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
    else:
        yield from _check_smtp_transport(transport, server.values["content_filter"], settings)


def _check_smtp_transport(transport: Service, destination: str, settings: Settings) -> Findings:
    name = transport.name
    assert settings.smtp.listen
    yield from _check_source_address(transport, settings.smtp.listen, settings)
    if not (re.search(r":\[?[\d.]+\]?:|localhost", destination) or transport.is_on("soft_bounce")):
        yield error(
            f"mail bounces whenever the host name in {destination} does not resolve",
            f"give the transport {name} -o soft_bounce=yes",
        )
    if not transport.is_on("smtp_send_xforward_command"):
        yield warning(
            "spamd is not told each message's client and queue id",
            f"give the transport {name} -o smtp_send_xforward_command=yes",
        )


def _check_source_address(client: Service, listen: Address, settings: Settings) -> Findings:
    """With one address in inet_interfaces, Postfix connects from there even to loopback."""
    parameter = f"{client.program}_bind_address"
    sources = client.words(parameter) or [
        w for w in client.words("inet_interfaces") if ":" not in w
    ]
    if len(sources) != 1 or listen.path or ":" in listen.host:
        return
    source = sources[0].strip("[]")
    is_allowed = source in ("all", "loopback-only", "localhost", "0.0.0.0")
    with suppress(ValueError):
        address = ip_address(source)
        is_allowed |= address.is_loopback or any(
            address in n.range for n in settings.allowed_networks
        )
    if not is_allowed:
        yield error(
            f"Postfix connects to spamd from {source}, and is turned away",
            f"give the transport {client.name} -o {parameter}=127.0.0.1",
        )


def _check_way_back(
    postfix: Postfix, front: Service, back: Service, settings: Settings
) -> Findings:
    for parameter in _hand_overs(back, settings):
        yield error(
            f"mail loops: the service {back.name} hands filtered mail to spamd again",
            f"give that service -o {parameter}=",
        )
    if _milters(back) and not _gets_real_client(back):
        yield error(
            f"the milters of {back.name} take every client for this host, "
            "so one that signs local mail would sign forgeries of your domain",
            "replace that service with the one that spamd init --print shows",
        )
    if "static:all" in back.words("mynetworks") and not back.name.startswith(_LOOPBACK):
        yield error(f"{back.name} relays mail for anyone", "make that service listen on 127.0.0.1")
    yield from _check_milter_sockets(back, settings)
    if front.sends_to("smtpd_proxy_filter", settings.smtp.listen):
        yield from _check_lost_before_queue(front, back)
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


def _gets_real_client(back: Service) -> bool:
    """spamd uses XCLIENT only where XFORWARD is not offered."""
    offers = back.words("smtpd_authorized_xclient_hosts")
    return bool(offers) and not back.words("smtpd_authorized_xforward_hosts")


def _check_lost_before_queue(front: Service, back: Service) -> Findings:
    """Name what port 25 is set to do, but cannot do in front of a proxy."""
    if blind := [m for m in _milters(front) if ":" in m and m not in _milters(back)]:
        yield error(
            f"the milters {', '.join(blind)} see no message's header or body before the queue",
            f"give {back.name} the same smtpd_milters, in the lines that spamd init --print shows",
        )
    if _milters(back) and front.is_on("smtpd_sasl_auth_enable"):
        yield warning(
            f"milters do not learn who logged in to {front.name}, and will not sign their mail",
            "have users send through the submission port",
        )
    for check, table in sorted(access_tables(front) - access_tables(back)):
        if actions := queue_actions(table):
            yield warning(
                f"Postfix ignores {' and '.join(actions)} in {table} before the queue",
                f"give {back.name} -o smtpd_sender_restrictions={check},{table}, "
                "or filter after the queue",
            )


def _expands_addresses(server: Service) -> bool:
    return "no_address_mappings" not in server.words("receive_override_options")
