"""The allow and block lists in the database, and the verdicts that follow from them."""

import smtplib
from io import BytesIO

import pytest

from spamd.errors import SpamdError
from spamd.filtering.envelope import Envelope
from spamd.filtering.pipeline import Pipeline
from spamd.learning import sender_lists
from spamd.learning.backup import back_up, read_backup, restore
from spamd.learning.sender_lists import SenderLists
from spamd.settings.schema import TrustSettings, UserSettings
from tests.support.daemon import Site
from tests.support.dns import DnsServer, txt
from tests.support.next_hop import NextHop
from tests.support.programs import wait_until

SALES, OFFICE = "sales@example.com", "office@example.com"
NEWS = b"From: Shop <news@mail.shop.example>\r\nSubject: Boots\r\n\r\nHello\r\n"
PROOF = b"Authentication-Results: mx.example.com; dmarc=pass header.from=mail.shop.example\r\n"


@pytest.fixture
def host(new_host, database_url):
    return new_host(database_url, trust=TrustSettings(authserv_id="mx.example.com"))


def lists(host, user=None):
    return SenderLists(host.settings, host.database, user)


def rules(host, raw=NEWS, client=None):
    """What decided, for SALES and for OFFICE."""
    lists(host).publish()
    screening = Pipeline.open(host.settings).screen(raw, Envelope("", [SALES, OFFICE], client))
    found = {to: d.rule and str(d.rule) for d in screening.decisions for to in d.recipients}
    return found[SALES], found[OFFICE]


def test_users_entry_holds_for_them_alone_and_the_sites_for_all(host):
    lists(host, "Sales+x@example.com").add("block", ["shop.example"], "test")
    assert rules(host) == ("block-sender shop.example", None)

    lists(host).add("block", ["shop.example"], "test")
    lists(host, SALES).remove("block", ["SHOP.example"])
    assert rules(host) == ("block-sender shop.example",) * 2


def test_narrowest_entry_wins_whosever_it_is_and_of_two_alike_the_block(host):
    lists(host).add("block", ["shop.example"], "test")
    lists(host, SALES).add("allow", ["news@mail.shop.example"], "test")
    lists(host, OFFICE).add("allow", ["shop.example"], "test")

    assert rules(host, PROOF + NEWS) == (
        "allow-sender news@mail.shop.example",
        "block-sender shop.example",
    )
    assert [one.user for one in lists(host, SALES).matching("news@mail.shop.example")] == [
        SALES,
        None,
    ]


def test_allowed_sender_needs_proof_or_their_own_network(host):
    lists(host).add("allow", ["shop.example"], "test", ["192.0.2.7/24", "2001:db8::/48"])
    allowed = ("allow-sender shop.example",) * 2

    assert rules(host) == rules(host, client="198.51.100.1") == (None, None)
    assert rules(host, client="192.0.2.99") == rules(host, client="2001:db8::1") == allowed
    assert rules(host, PROOF + NEWS) == allowed
    assert rules(host, NEWS.replace(b"shop.ex", b"other.ex"), "192.0.2.99") == (None, None)


def test_forgery_of_an_allowed_sender_is_spam_for_whoever_allows_them(new_host, site):
    policy = txt("_dmarc.mail.shop.example", "v=DMARC1; p=reject")
    with DnsServer(policy, txt("mail.shop.example", "v=spf1 -all")) as dns:
        host = new_host(dns=site.configure(dns=dns.settings).settings.dns)
        lists(host, SALES).add("allow", ["shop.example"], "test")

        assert rules(host, client="203.0.113.7") == ("forged-sender news@mail.shop.example", None)


def test_entries_are_taken_as_people_paste_them_and_move_between_the_lists(host):
    given = [
        '"Shop, The" <News@Shop.example>',
        "*@xn--bcher-kva.example",
        " @a.example. ",
        "*.b.example",
    ]
    lists(host).add("block", given, "test")
    lists(host).add("allow", ["a.example"], "test")

    assert [(one.entry, one.list) for one in lists(host).page()] == [
        ("a.example", "allow"),
        ("b.example", "block"),
        ("bücher.example", "block"),
        ("news@shop.example", "block"),
    ]
    assert [one.entry for one in lists(host).page("bücher")] == ["bücher.example"]


@pytest.mark.parametrize(
    ("entry", "networks", "complaint"),
    [
        ("a.example, b.example", [], "not one address or domain"),
        ("", [], "not one address or domain"),
        ("Shop", [], "write a dot before it"),
        ("news@", [], "not one address or domain"),
        ("a\0b.example", [], "not one address or domain"),
        ("192.0.2.1", [], "trust.block_networks"),
        ("a.example", ["nearby"], "not a network"),
        ("a.example", ["0.0.0.0/0"], "too wide"),
    ],
)
def test_bad_entry_is_named_and_nothing_is_added(new_host, entry, networks, complaint):
    site = lists(new_host())

    with pytest.raises(SpamdError, match=complaint):
        site.add("allow", ["good.example", entry], "test", networks)

    assert site.page() == []


def test_user_sees_and_changes_only_their_own_entries_and_only_so_many(host, monkeypatch):
    monkeypatch.setattr(sender_lists, "MOST_FOR_A_USER", 1)
    for user in (None, SALES, OFFICE):
        lists(host, user).add("block", [f"{(user or 'site')[:4]}.example"], "test")

    for entry in ("site.example", "offi.example"):
        with pytest.raises(SpamdError, match="is not on sales"):
            lists(host, SALES).remove("block", [entry])
    with pytest.raises(SpamdError, match="up to 1 "):
        lists(host, SALES).add("block", ["more.example"], "test")

    assert [one.entry for one in lists(host, SALES).page()] == ["sale.example"]
    assert lists(host, SALES).page(OFFICE) == []
    assert [one.user for one in lists(host).page(after=("", "site.example"))] == [OFFICE, SALES]


def test_lists_travel_in_a_backup_and_go_with_their_user(host, new_host):
    lists(host, SALES).add("block", ["shop.example"], "test")
    back_up(host.database, file := BytesIO())
    copy = new_host()
    restore(copy.database, read_backup(BytesIO(file.getvalue())), overwrite=False)

    host.teacher.delete_user(SALES)

    assert rules(copy) == ("block-sender shop.example", None)
    assert host.decision(NEWS, SALES).rule is None


def test_entries_stay_their_users_once_the_domain_is_local(new_host):
    lists(before := new_host(), SALES).add("block", ["shop.example"], "test")
    rules(before)

    after = new_host(
        folder=before.settings.state_dir, users=UserSettings(local_domains=("example.com",))
    )

    assert rules(after) == ("block-sender shop.example", None)
    assert lists(after, "sales").remove("block", ["shop.example"])


def test_command_on_one_host_reaches_the_workers_of_another(site, tmp_path, postgres_url):
    elsewhere = Site(tmp_path / "elsewhere", database=postgres_url)

    def is_blocked():
        with smtplib.SMTP("127.0.0.1", site.smtp_port, "localhost") as client:
            client.sendmail("a@example.org", [SALES], NEWS)
        return next_hop.accepted[-1].headers["X-Spam-Flag"] == "YES"

    with NextHop(site.next_hop_port) as next_hop:
        site.configure(database=postgres_url).serve()
        elsewhere.run("block", "shop.example", "--user", SALES)
        assert elsewhere.check(NEWS, "--user", SALES)["verdict"] == "spam"
        wait_until(is_blocked, "the block")
        [listed] = site.json("lists")
        assert (listed["entry"], listed["list"], listed["user"]) == ("shop.example", "block", SALES)

        elsewhere.run("block", "shop.example", "--user", SALES, "--remove")
        wait_until(lambda: not is_blocked(), "the end of the block")
