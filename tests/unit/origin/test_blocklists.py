from string import ascii_lowercase, digits

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.mail.links import host_of
from postsift.engine.networks import parse_ip
from postsift.engine.origin.account_keys import public_name
from postsift.engine.origin.blocklists import Blocklists
from postsift.engine.origin.listings import weigh_again
from postsift.engine.origin.resolver import Lookups, Resolver
from postsift.engine.origin.zones import parse_blocklist
from postsift.engine.policy.load import PolicyError, parse_policy

KEY = "k3yk3yk3yk3yk3yk3yk3yk3yk3"
ZEN, DBL, URIBL, SURBL = (
    "zen.spamhaus.org",
    "dbl.spamhaus.org",
    "multi.uribl.com",
    "multi.surbl.org",
)
CLIENT = "9.113.0.203"


@pytest.fixture
def ask(zone):
    """The points for the client 203.0.113.9 and for links, from lists that pass their tests."""
    resolver = Resolver((zone.server,), 20)

    def ask(entries, hosts=()):
        entries = tuple(map(parse_blocklist, entries))
        for entry in entries:
            for name in ("2.0.0.127", "test"):
                zone.records.setdefault(f"{name}.{entry.zone}", "127.0.0.2")
        lists = Blocklists(entries, Lookups(resolver))
        lists.ask_about_client(parse_ip("203.0.113.9"))
        lists.ask_about_links(hosts)
        found = lists.listing("client", 4.0), lists.listing("link", 4.0)
        for kind, listing in zip(("client", "link"), found, strict=True):
            assert not listing or weigh_again(entries, listing.text, kind, 4.0) == listing
        return tuple(listing.points if listing else 0 for listing in found)

    return ask


@pytest.mark.parametrize(
    ("entries", "answers", "points"),
    [
        (["a.test"], ["127.0.0.20"], 4),
        (["a.test", "b.test"], ["127.0.0.2"], 4),
        (["a.test*2", "b.test*1.5", "c.test"], ["127.0.0.2", "127.0.0.3"], 7.5),
        (["a.test*3", "b.test*-1"], ["127.0.0.2"], 2),
        (["a.test=127.0.0.[2..11]"], ["127.0.0.11"], 4),
        (["a.test=127.0.0.[2..11]"], ["127.0.0.12"], 0),
        ([" A.Test. = 127.0.[0..255].[2; 4..5] * 3 "], ["127.0.9.5"], 3),
        (["a.test=127.0.0.2*6", "a.test=127.0.0.[10;11]*1"], ["127.0.0.10", "127.0.0.11"], 1),
        (["a.test=127.0.0.1*-2"], ["127.0.0.1"], -2),
        (["a.test=127.[0..255].[0..255].[0..255]"], ["127.255.255.254"], 0),
        (["a.test"], ["127.0.0.1", "192.0.2.1", "127.0.1.255"], 0),
        ([ZEN], ["127.0.0.11"], 2),
        ([ZEN], ["127.0.0.11", "127.0.0.4"], 4),
        ([ZEN], ["127.255.255.254"], 0),
        ([f"{ZEN}*10"], ["127.0.0.10"], 5),
        ([f"{ZEN}=127.0.0.[2..11]"], ["127.0.0.10"], 4),
        ([f"{KEY}.zen.dq.spamhaus.net"], ["127.0.0.10"], 2),
        (["rep.mailspike.net"], ["127.0.0.10"], 4),
        (["rep.mailspike.net"], ["127.0.0.15"], 0),
        (["rep.mailspike.net"], ["127.0.0.20"], 0),
        (["rep.mailspike.net*-1"], ["127.0.0.20"], -1),
        (["rep.mailspike.net*-1"], ["127.0.0.10"], 0),
        ([URIBL, SURBL, DBL], ["127.0.0.2"], 0),
    ],
)
def test_points_for_a_client(zone, ask, entries, answers, points):
    zone.records |= {f"{CLIENT}.{parse_blocklist(entry).zone}": answers for entry in entries}
    assert ask(entries) == (points, 0)


@pytest.mark.parametrize(
    ("entry", "host", "name", "answer", "points"),
    [
        ("a.test", "www.bad.test", "bad.test", "127.0.0.4", 4),
        ("a.test*-3", "www.good.test", "good.test", "127.0.0.2", 0),
        (URIBL, "www.bad.test", "bad.test", "127.0.0.2", 4),
        (URIBL, "www.bad.test", "bad.test", "127.0.0.4", 1),
        (URIBL, "www.bad.test", "bad.test", "127.0.0.14", 4),
        (URIBL, "www.bad.test", "bad.test", "127.0.0.255", 0),
        (SURBL, "www.bad.test", "www.bad.test", "127.0.0.80", 4),
        (SURBL, "www.bad.test", "www.bad.test", "127.0.0.36", 0),
        (SURBL, "www.bad.test", "www.bad.test", "127.0.0.160", 2),
        (DBL, "www.bad.test", "www.bad.test", "127.0.1.4", 4),
        (DBL, "www.bad.test", "www.bad.test", "127.0.1.102", 2),
        (DBL, ("x" * 59 + ".") * 4 + "bad.test", "bad.test", "127.0.1.2", 4),
        (f"{KEY}.zrd.dq.spamhaus.net", "www.new.test", "new.test", "127.0.2.24", 2),
        ("a.test", "192.0.2.1", "1.2.0.192", "127.0.0.2", 4),
        (SURBL, "192.0.2.1", "1.2.0.192", "127.0.0.8", 4),
        (URIBL, "3221225985", "1.2.0.192", "127.0.0.2", 4),
        (ZEN, "0xc0.0.02.1", "1.2.0.192", "127.0.0.2", 4),
        (ZEN, "[2001:db8::1]", ".".join(reversed(f"20010db8{1:024}")), "127.0.0.2", 4),
        (ZEN, "192.0.2.1", "1.2.0.192", "127.0.0.10", 0),
        ("a.test", "127.0.0.2", "2.0.0.127", "127.0.0.2", 0),
    ],
)
def test_points_for_a_link(zone, ask, entry, host, name, answer, points):
    zone.records[f"{name}.{parse_blocklist(entry).zone}"] = answer
    assert ask([entry], [host_of(f"http://{host}/")]) == (0, points)


def test_a_stored_listing_is_weighed_by_the_new_policy():
    def again(entry, text):
        return weigh_again([parse_blocklist(entry)], f"192.0.2.1 is listed by {text}", "client", 6)

    assert again(ZEN, f"{ZEN} as 127.0.0.10 (PBL)").points == 3
    assert again(f"{ZEN}=127.0.0.[2..9]", f"{ZEN} as 127.0.0.10 (PBL)") is None
    assert again(ZEN, f"{KEY}.{ZEN}") == (6, f"192.0.2.1 is listed by ***.{ZEN}")


def test_a_list_is_asked_only_about_what_it_holds(zone, ask):
    zone.records["test.ips.test"] = []
    ask([ZEN, DBL, "ips.test"])
    zone.asked.clear()
    ask([ZEN, DBL, "ips.test", "ips.test=127.0.0.3"], ["www.a.test", "192.0.2.1", "10.0.0.1", ""])
    assert sorted(zone.asked) == ["1.2.0.192.ips.test", f"1.2.0.192.{ZEN}", f"www.a.test.{DBL}"]


def test_many_hosts_of_one_owner_hide_no_other(zone, ask):
    zone.records[f"bad.test.{DBL}"] = "127.0.1.2"
    assert ask([DBL], [*(f"h{n}.good.test" for n in range(50)), "bad.test"]) == (0, 4)
    assert sum("good.test" in name for name in zone.asked) == 9


@pytest.mark.parametrize(
    ("records", "fault"),
    [
        ({"2.0.0.127": "127.255.255.250"}, "refuses this resolver or account"),
        ({"2.0.0.127": []}, "its answers are wrong"),
        ({"1.0.0.127": "127.0.0.2"}, "its answers are wrong"),
    ],
)
def test_a_broken_list_is_set_aside_with_one_warning(zone, ask, caplog, records, fault):
    keyed = f"{KEY}.zen.dq.spamhaus.net"
    zone.records |= {f"{n}.{keyed}": a for n, a in (records | {CLIENT: "127.0.0.2"}).items()}
    assert ask([keyed]) == ask([keyed]) == (0, 0)
    (line,) = caplog.messages
    assert " zen.dq.spamhaus.net fails" in line and fault in line


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("bl.example.co.uk", "bl.example.co.uk"),
        ("dnsbl-1.uceprotect.net", "dnsbl-1.uceprotect.net"),
        ("b.barracudacentral.org", "b.barracudacentral.org"),
        ("secret.zen.spamhaus.org", "zen.spamhaus.org"),
        ("secret.combined.mail.abusix.zone", "***.combined.mail.abusix.zone"),
        ("bl.a1b2c3.example.net", "bl.***.example.net"),
        (f"{KEY}.rbl", "***.rbl"),
    ],
)
def test_public_names(name, shown):
    assert public_name(name) == shown


@given(
    st.text(ascii_lowercase + digits, min_size=9, max_size=40),
    st.sampled_from([DBL, "bl.example.net"]),
)
def test_no_key_shows(key, name):
    entry = parse_blocklist(f"{key}.{name}")
    assert key not in f"{entry.name} {entry!r}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'[dns]\nblocklists = ["{KEY}.{ZEN}=127.0.0.[2-11]"]', "must look like 127.0.0.2"),
        (f'[dns]\nblocklists = ["{KEY}.{ZEN}=127.0.0.[11..2]"]', "lower number first"),
        (f'[dns]\nblocklists = ["{KEY}.{ZEN}=127.0.0.256"]', "from 0 to 255"),
        (f'[dns]\nblocklists = ["{KEY}.{ZEN}*nan"]', "one number"),
        (f'[dns]\nblocklists = ["a.test, {KEY}.{ZEN}"]', "quotes of its own"),
        (f'[dns]\nblocklists = ["{KEY} {ZEN}"]', ZEN),
        ('[dns]\nblocklists = ["k3yk3y..bl.example.net"]', "example.net"),
        (f'[dns]\nblocklists = "{KEY.upper()}.{ZEN}"', "must be a list"),
        (f'[dns]\nblocklists = [{{ zone = "{KEY}.bl.example.net" }}]', "must be"),
        (f'[dns]\nservers = ["{KEY}.{ZEN}"]', "IP:PORT"),
        (f'[dns]\n"{KEY}.{ZEN}" = 3', "unknown key"),
        (f'dns = ["{KEY}.{ZEN}"]', "must be a table"),
        (f'[points]\nclient_listed = "{KEY}.bl.example.net*3"', "a number"),
    ],
)
def test_a_mistake_names_its_cause_and_no_key(tmp_path, text, cause):
    with pytest.raises(PolicyError) as raised:
        parse_policy(text, tmp_path.parent / "policy.toml")
    assert cause in str(raised.value) and "k3y" not in str(raised.value).lower()
