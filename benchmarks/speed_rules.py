"""Time what the rules on who is writing cost the SMTP proxy, and count the ham that they tag.

    .venv/bin/python benchmarks/speed_rules.py CORPUS [OTHER CORPORA...]

Needs Debian's postfix and unbound. The first corpus is timed; the daemons take turns on its mail.
"""

import base64
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import dkim

from benchmarks import speed_rig as rig
from benchmarks.corpus import Corpus, load
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.mail.editing import field_values
from tests.support.daemon import Site
from tests.support.dns import DnsServer, txt

TURNS, MESSAGES = 15, 1500
MOST_EXTRA = 0.05
IN_USE = {
    "identity": {"domains": ["example.net"], "protected_names": {"Head Office": "a@example.net"}},
    "trust": {"allow_senders": ["example.org", "signer.example"]},
}
WITH_LISTS_ALONE = """
import sys
from spamd.cli.main import main
from spamd.filtering import precedence
precedence.SOURCES = [s for s in precedence.SOURCES if s.__module__.endswith(".lists")]
sys.exit(main())
"""


def in_the_name_of(domain: str, raw: bytes) -> bytes:
    head, gap, body = raw.partition(b"\r\n\r\n")
    others = (b"\r\n" + head).replace(b"\r\nFrom:", b"\r\nX-From:")
    return f"From: news@{domain}".encode() + others + gap + body


def time_rules(corpus: Corpus, scratch: Path) -> None:
    private = subprocess.check_output(["openssl", "genrsa", "-traditional", "2048"])
    public = subprocess.check_output(
        ["openssl", "rsa", "-pubout", "-outform", "der"], input=private
    )
    records = [
        txt("example.org", "v=spf1 ip4:192.0.2.1 -all"),
        txt("mail._domainkey.signer.example", f"p={base64.b64encode(public).decode()}"),
    ]
    mail = [rig.on_the_wire(each.raw) for each in corpus.second_half]
    plain = (mail * MESSAGES)[:MESSAGES]
    spam = [rig.on_the_wire(each.raw) for each in corpus.first_half if each.is_spam]
    spam = [raw for raw in spam if field_values(raw, "from")][:50]
    by_spf = [in_the_name_of("example.org", raw) for raw in spam]
    unsigned = [in_the_name_of("signer.example", raw) for raw in spam]
    by_dkim = [dkim.sign(raw, b"mail", b"signer.example", private) + raw for raw in unsigned]
    taught = [
        rig.save(scratch / label, (m.raw for m in corpus.first_half if m.is_spam == wanted))
        for label, wanted in (("spam", True), ("ham", False))
    ]

    with ExitStack() as stack:
        dns = stack.enter_context(DnsServer(*records))

        def serving(name: str, program: str | None = None, **settings: object) -> Site:
            site = stack.enter_context(Site(scratch / name, dns=dns.settings, **settings))
            site.run("learn", "--spam", taught[0], "--ham", taught[1])
            stack.enter_context(rig.sink(site.next_hop_port))
            return site.serve(
                program and [sys.executable, "-c", program, *site.command("serve")[1:]]
            )

        in_use = serving("in-use", **IN_USE)
        rows = {
            "Without these rules": (serving("without", WITH_LISTS_ALONE), plain),
            "Default settings": (serving("default"), plain),
            "With domains, names and allowed senders; no lookup": (in_use, plain),
            "SPF verified, from the cache": (in_use, by_spf * 6),
            "DKIM signature verified, key from the cache": (in_use, by_dkim),
        }
        costs = defaultdict(list)
        for _ in range(TURNS):
            for work, (site, messages) in rows.items():
                costs[work].append(rig.daemon_cpu(site, rig.smtp_reused, site.smtp_port, messages))
        proven = in_use.metric("spamd_reasons_total", rule="allow-sender")

    print(f"| {corpus.name}, SMTP with relay | CPU a message | Beside the first |\n|---|---|---|")
    for work, figures in costs.items():
        ratio = median(a / b for a, b in zip(figures, costs["Without these rules"], strict=True))
        print(f"| {work} | {median(figures) * 1000:.3g} ms | {ratio:.3f} |")
    print(f"\nThe target without a lookup is at most {1 + MOST_EXTRA}.")
    print(f"{proven:.0f} of {TURNS * 7 * len(spam)} claims were verified.\n")


def count_tagged_ham(corpus: Corpus, scratch: Path) -> None:
    """An untrained filter with default settings tags nothing by its score."""
    pipeline = Pipeline.open(Site(scratch / "untrained").settings)
    envelope = Envelope("news@example.org", [rig.RECIPIENT], "203.0.113.1")
    for label, wanted in (("ham", False), ("spam", True)):
        mail = [each.raw for each in corpus.mail if each.is_spam == wanted]
        tagged = sum(pipeline.screen(raw, envelope).single.is_spam for raw in mail)
        print(f"{corpus.name}: rules tag {tagged} of {len(mail)} {label}")


if __name__ == "__main__":
    rig.run_as_installed()
    corpora = [load(Path(folder)) for folder in sys.argv[1:]]
    with TemporaryDirectory(prefix="spamd-rules-") as folder:
        time_rules(corpora[0], Path(folder))
        for each in corpora:
            count_tagged_ham(each, Path(folder))
