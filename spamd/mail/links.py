"""Find a message's links, and work out where each leads without fetching it.

A link is kept as `host/path?query`: no scheme, no `user@`, no port, and the host as a browser would
read it. A link that carries another in its query or path, as redirectors do, gives both.
"""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from socket import inet_aton, inet_ntoa
from unicodedata import normalize
from urllib.parse import unquote

from spamd.mail.addresses import (
    MAX_DOMAIN_CHARS,
    ascii_domain,
    is_top_level_domain,
    registered_domain,
)
from spamd.mail.disguises import without_controls

MAX_LINKS = 50
MAX_LINK_CHARS = 200
_MAX_FOLLOWED = 1000  # distinct links of one message
_MAX_URL_CHARS = 8192  # what web servers accept
_MAX_WRAPPERS = 5

_IN_TEXT = re.compile(r"""://(?:[^\s<>"/@]*+@)?(?:\[[\w:.]++\]|[^\s<>"')\]])[^\s<>"')\]]*+""")
_BARE_IN_TEXT = re.compile(r"""www\.(?<![\w/.@]www\.)[^\s<>"')\]]++""")
# Browsers take backslashes for slashes, and any number of them after a web scheme.
_URL = re.compile(
    r"(?:(?i:https?|ftp):[/\\]*+|[\w+.-]*+:?[/\\]{2,}+)(?:[^/\\?#]*@)?([^/\\?#@]++)(.*)", re.DOTALL
)
_PLAIN_HOST = re.compile(r"[a-z0-9.-]++(?<=[a-z]{2})")
_PLAIN_URL = re.compile(
    rf"(?:https?)?:?//({_PLAIN_HOST.pattern}(?:/[!-~]{{0,{MAX_LINK_CHARS}}}+|\Z))"
)
_ESCAPED_HTTP = "%68%74%74%70"
_PORT = re.compile(r":\d*+$")
_CARRIED = re.compile(
    r"ttp(?<=[=/?_#;*]http)s?(?::|%(?:25)*+3[Aa])(?:/|%(?:25)*+2[Ff])[^&]*+|aHR0c[\w-]++"
)
# Google's services and Mimecast name their target without a scheme, and so may any redirector.
_BARE_TARGET = re.compile(
    r"""(?: (?:www\.)?google\.[a-z.]{2,6}/ (?:url\?q=/?)? amp/(?:s/)?
      | [\w-]++\.cdn\.ampproject\.org/[cv]/(?:s/)?
      | [\w.-]*\.mimecast(?:protect)?\.com/s/.*?domain=
      | [^?]*+\?[^:%]*?=//
    ) ([^&]++)""",
    re.VERBOSE,
)
_PROOFPOINT_V2 = re.compile(r"urldefense\.[a-z.]++/v2/url")
_PROOFPOINT_ESCAPES = str.maketrans("-_", "%/")
_END_OF_CARRIED = re.compile(r"__;|___\.")  # Proofpoint's third format, and Check Point's
# Gateways that rewrite every link of the mail that passes them. They say nothing of the sender.
_GATEWAYS = (
    *(".safelinks.protection.outlook.com", ".safelinks.protection.office365.us"),
    *(".urldefense.com", ".urldefense.us", ".urldefense.proofpoint.com"),
    *(".linkprotect.cudasvc.com", ".check.trendmicro.com", ".secure-web.cisco.com"),
    *(".protect.checkpoint.com", ".url.avanan.click", ".mimecast.com", ".mimecastprotect.com"),
    *(".protection.sophos.com", ".clicktime.symantec.com", ".protect2.fireeye.com"),
)
_NAMED_HOST = re.compile(
    r"(https?://|www\.)?((?:[\w-]{1,63}\.){1,9}(\w{2,24}))(?:[/:?]\S*+)?", re.I
)


def urls_in_text(text: str) -> list[str]:
    """The addresses in plain text that a mail program would make into links."""
    urls = _IN_TEXT.findall(text) + [f"//{url}" for url in _BARE_IN_TEXT.findall(text)]
    return [url.rstrip(".,;:!?") for url in urls]


def choose_links(urls: Iterable[str]) -> list[str]:
    """Where these URLs lead, each place once. The first link to each host is the last to be cut."""
    distinct = list(dict.fromkeys(urls))
    if len(distinct) > _MAX_FOLLOWED:
        distinct = distinct[: _MAX_FOLLOWED // 2] + distinct[-_MAX_FOLLOWED // 2 :]
    found = []
    for url in distinct:
        plain = _PLAIN_URL.match(url)
        if plain and not _may_carry_another(url):  # as nine in ten are; this saves 5% of a check
            found.append(plain[1][:MAX_LINK_CHARS])
        else:
            found += [link[:MAX_LINK_CHARS] for link in follow(url)]
    links = list(dict.fromkeys(found))
    if len(links) > MAX_LINKS:
        firsts = set({link.partition("/")[0]: link for link in reversed(links)}.values())
        links.sort(key=lambda link: link not in firsts)
    return links[:MAX_LINKS]


def follow(url: str) -> list[str]:
    """The links that a URL passes through, the final one first. Empty if it names no host."""
    links: list[str] = []
    if not url.isprintable():
        url = without_controls(url).replace("\t", "").replace("\n", "").replace("\r", "")
    while len(links) < _MAX_WRAPPERS and (parts := _URL.match(url.strip())):
        host, path = _host(parts[1][-4 * MAX_DOMAIN_CHARS :]), parts[2][:_MAX_URL_CHARS]
        if not host:
            break
        link = host + path if path[:1] in "/" else f"{host}/{path}"
        url = _carried_url(link) if _may_carry_another(link) else ""
        if not (url and f".{host}".endswith(_GATEWAYS)):
            links.insert(0, link)
    return links


def link_hosts(links: Iterable[str]) -> list[str]:
    """The hosts of an extract's links, each once. Older extracts hold links as written."""
    fronts = dict.fromkeys([link.partition("/")[0] for link in links])
    return list(dict.fromkeys(filter(None, map(_host, fronts))))


def names_another_host(label: str, url: str) -> bool:
    """Whether a link's text is itself an address, in a domain that the link never reaches."""
    named = _NAMED_HOST.fullmatch(label if label.isascii() else without_controls(label))
    if not (named and (named[1] or is_top_level_domain(named[3]))):
        return False
    domains = {registered_domain(host) for host in link_hosts(follow(url))}
    return bool(domains) and registered_domain(_host(named[2])) not in domains


@lru_cache(maxsize=4096)
def _host(written: str) -> str:
    """A host as a browser reads it: unescaped, in lower-case ASCII, a number as a dotted quad."""
    if _PLAIN_HOST.fullmatch(written):
        return written[-MAX_DOMAIN_CHARS:]
    written = written.partition("?")[0].rpartition("@")[2]
    host = normalize("NFKC", without_controls(unquote(_PORT.sub("", written.strip())))).lower()
    host = host.replace("\N{IDEOGRAPHIC FULL STOP}", ".").strip(".")[-MAX_DOMAIN_CHARS:]
    if len(host.split()) != 1:
        return ""
    with suppress(OSError, ValueError):
        return inet_ntoa(inet_aton(host))
    return ascii_domain(host)


def _may_carry_another(url: str) -> bool:
    if url.find("http", 4) > 0 or "aHR0c" in url or "amp/" in url or ".ampproject." in url:
        return True
    return "=" in url and ("domain=" in url or "=//" in url or _ESCAPED_HTTP in url)


def _carried_url(link: str) -> str:
    """The URL that a redirector's link holds: as it is, percent-encoded, or in base64."""
    if target := _BARE_TARGET.match(link):
        return f"//{target[1]}"
    if _PROOFPOINT_V2.match(link):
        link = link.translate(_PROOFPOINT_ESCAPES)
    elif _ESCAPED_HTTP in link:
        link = unquote(link)
    carried = _CARRIED.search(link)
    if carried is None:
        return ""
    if carried[0].startswith("aHR0c"):
        digits = carried[0].encode("ascii", "ignore")
        url = urlsafe_b64decode(digits + b"A==" if len(digits) % 4 == 1 else digits + b"==")
        return url.decode("utf-8", "ignore").partition("\0")[0]
    text = "h" + _END_OF_CARRIED.split(carried[0])[0]
    for _ in range(_MAX_WRAPPERS):
        if "%" not in text[:9]:
            break
        text = unquote(text)
    return without_controls(text)
