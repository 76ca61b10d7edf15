"""Name servers that are silent, slow, broken or replaced."""

import os
import shutil
import subprocess
import sys

import pytest

from postsift.engine.networks import parse_ip
from postsift.engine.origin.client import Client
from postsift.engine.origin.resolver import DnsFailure, Lookups, Resolver
from postsift.engine.origin.spf_check import check_spf
from tests.rigs.common import ROOT, require, wait_for
from tests.rigs.dns import Dns, Zone

RECORDS = {"shop.test": "v=spf1 include:spf.shop.test -all", "spf.shop.test": "v=spf1 +all"}


def spf(*zones, timeout=2):
    lookups = Lookups(Resolver(tuple(zone.server for zone in zones), timeout))
    return check_spf(Client(parse_ip("192.0.2.1"), "mx.test"), "a@shop.test", lookups).outcome


@pytest.mark.parametrize("dead", [1, 2])
def test_silent_servers_are_waited_for_once(dead):
    """Ten look-ups in a row would not fit in the time if each waited."""
    chain = {f"{n}.test": f"v=spf1 include:{n + 1}.test" for n in range(8)}
    chain |= {"shop.test": "v=spf1 include:0.test", "8.test": "v=spf1 +all"}
    with Zone() as first, Zone() as second, Zone(chain) as sound:
        first.is_silent = second.is_silent = True
        assert spf(*[first, second][:dead], sound) == "pass"


@pytest.mark.parametrize("delays", [[1.3, None, None], [None]], ids=["late", "lost"])
def test_a_late_or_lost_answer(delays):
    with Zone(RECORDS) as zone:
        zone.delays["shop.test"] = delays
        assert spf(zone) == "pass"


def test_includes_are_asked_for_side_by_side():
    names = [f"{n}.test" for n in range(5)]
    with Zone(dict.fromkeys(names, "v=spf1 -all")) as zone:
        zone.records["shop.test"] = f"v=spf1 include:{' include:'.join(names)} +all"
        zone.delays = {name: [0.5, None, None] for name in names}
        assert spf(zone) == "pass"


def test_the_next_server_is_asked_only_when_needed():
    with Zone(RECORDS) as first, Zone(RECORDS) as second:
        assert (spf(first, second, timeout=20), second.asked) == ("pass", [])
        first.failing.add("shop.test")
        assert (spf(first, second, timeout=20), second.asked) == ("pass", ["shop.test"])
        second.failing.add("shop.test")
        assert spf(first, second, timeout=20) == "temperror"


def test_a_server_that_comes_back_is_first_again():
    with Zone({"c.test": "first"}) as first, Zone() as second:
        resolver = Resolver((first.server, second.server), 4)
        first.is_silent = True
        assert Lookups(resolver).get("a.test", "TXT") == []
        first.is_silent, second.is_silent = False, True
        assert Lookups(resolver).get("b.test", "TXT") == []
        second.is_silent = False
        assert Lookups(resolver).get("c.test", "TXT") == [b"first"]
        assert "c.test" not in second.asked


def test_a_long_answer_comes_by_tcp(folder):
    text = '","'.join(["x" * 90] * 10)
    with Dns(folder, {"long.test": text}, {}, [], ["edns-packet-max=512"]) as dns:
        lookups = Lookups(Resolver((f"127.0.0.1:{dns.port}",), 20))
        assert lookups.get("long.test", "TXT") == [b"x" * 900]
        wait_for(lambda: dns.log.read_text().count("query[TXT] long.test") == 2)


def follow_resolv_conf():
    resolver = Resolver((), 20)

    def answered_by(text, name):
        with open("/etc/resolv.conf", "wb") as file:
            file.write(text)
        return Lookups(resolver).get(name, "TXT")

    names = [f"{n}.test" for n in range(4)]
    with (
        Zone(dict.fromkeys(names, "local"), ("127.0.0.1", 53)),
        Zone(dict.fromkeys(names, "named"), ("127.0.0.2", 53)),
    ):
        assert answered_by(b"", "0.test") == [b"local"]
        assert answered_by(b"nameserver 127.0.0.2\n", "1.test") == [b"named"]
        assert answered_by(b"#nameserver 127.0.0.2\nsearch test\n", "2.test") == [b"local"]
        untidy = (
            b"# caf\xe9\r\nnameserver a.test\r\nnameserver 127.0.0.3\nnameserver\t127.0.0.2 #\r\n"
        )
        assert answered_by(untidy, "3.test") == [b"named"]
        with pytest.raises(DnsFailure):
            answered_by(b"nameserver 127.0.0.3\n" * 3 + b"nameserver 127.0.0.2\n", "4.test")


def test_resolv_conf_is_followed(tmp_path):
    """In namespaces of its own, with only loopback and a private /etc/resolv.conf."""
    require(os.geteuid() == 0 and shutil.which("unshare"), "unshare and root")
    (tmp_path / "resolv.conf").touch()
    script = 'ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@"'
    call = f"import {__name__} as test; test.follow_resolv_conf()"
    command = ["unshare", "-nm", "sh", "-c", script, tmp_path / "resolv.conf"]
    subprocess.run([*command, sys.executable, "-c", call], cwd=ROOT, check=True)
