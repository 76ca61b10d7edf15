"""The spamd protocol, with Debian's spamc and Exim."""

import json
import socket
import subprocess
import zlib
from contextlib import ExitStack

import pytest

from postsift.sockets import Address
from tests.rigs.common import (
    POSTSIFT,
    PROGRAMS,
    free_port,
    open_folder,
    postsift,
    require,
    wait_for,
)
from tests.rigs.daemon import AS_NOBODY, Daemon, fate
from tests.rigs.mail import NOTICE, PITCH, gtube, mail, wrapped
from tests.rigs.servers import exim_says

SPAMC = PROGRAMS / "usr/bin/spamc"


@pytest.fixture(scope="module")
def port():
    port = free_port()
    policy = '[actions]\nsubject_prefix = "[SPAM]"'
    with open_folder() as folder, Daemon(folder, policy, f"--spamd=127.0.0.1:{port}", workers=2):
        yield port


def spamc(port, raw, *options):
    require(SPAMC.exists(), "spamc")
    result = subprocess.run(
        [SPAMC, "-x", "-d", "127.0.0.1", "-p", str(port), *options], input=raw, capture_output=True
    )
    return result.returncode, result.stdout


def ask(port, request):
    with Address(None, "127.0.0.1", port).connect(20) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_verdicts(port):
    assert spamc(port, gtube(), "-c") == (1, b"1000.0/5.0\n")
    packed = b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(gtube())
    assert ask(port, packed) == b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 1000.0 / 5.0\r\n\r\n"
    assert spamc(port, mail(), "-c")[0] == 0
    assert spamc(port, gtube(), "-y")[1] == b"GTUBE"
    assert b"1000.0 GTUBE" in spamc(port, gtube(), "-r")[1]
    assert spamc(port, mail(), "-r")[1] == b""
    assert b"CONTENT" in spamc(port, mail(), "-R")[1]
    assert spamc(port, b"", "-K") == (0, b"SPAMD/1.5 0\n")


@pytest.mark.parametrize("options", [(), ("--headers",)])
@pytest.mark.parametrize("line_end", [b"\r\n", b"\n"])
def test_process_changes_only_our_headers(port, options, line_end):
    separator = b"From a@sender.test Mon Jan  4 09:00:00 2027\r\n"
    raw = separator + gtube(headers="x-spam-flag: NO\nX-Odd : \udce9\n\tfold\n") + b"\xff\r\n"
    status, marked = spamc(port, raw.replace(b"\r\n", line_end), *options)
    head, _, body = marked.replace(line_end, b"\r\n").partition(b"\r\n\r\n")
    kept, _, added = head.partition(b"\r\nX-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=1000.0")
    expected = raw.replace(b"x-spam-flag: NO\r\n", b"").replace(b"Notes", b"[SPAM] Notes")
    assert (status, kept + b"\r\n\r\n" + body) == (0, expected)
    assert b"X-Spam-Level: ***" in added


def test_tell_holds_for_that_user(port):
    raw = mail(PITCH)
    assert spamc(port, raw, "-u", "pat", "-L", "spam") == (0, b"Message successfully un/learned\n")
    assert b"already" in spamc(port, raw, "-u", "pat", "-L", "spam")[1]
    wait_for(lambda: spamc(port, raw, "-u", "pat", "-c")[0] == 1, "the correction")
    assert spamc(port, raw, "-u", "sam", "-c")[0] == 0
    assert b"successfully" in spamc(port, raw, "-u", "pat", "-L", "forget")[1]
    wait_for(lambda: spamc(port, raw, "-u", "pat", "-c")[0] == 0, "the correction to go")


@pytest.mark.parametrize("padding", [0, 3_000_000])  # the larger is kept in a file
def test_tell_learns_the_message_inside_a_report(port, padding):
    raw, options = mail(f"Benches, {padding}.\n" + "\n" * padding), ("-u", "lee", "-s", "9000000")
    assert b"successfully" in spamc(port, wrapped(raw), *options, "-L", "spam")[1]
    assert b"successfully" in spamc(port, raw, *options, "-L", "forget")[1]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: 99\r\n\r\nshort", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: 900000000\r\n\r\n", 65),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\nnot zlib", 65),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(gtube())[:90], 65),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(b"a") * 2, 65),
        (b"CHECK SPAMC/1.5\r\nCompress: gzip\r\n\r\ntext", 76),
        (b"PROCESS SPAMC/1.5\r\nContent-le", 76),
        (b"TELL SPAMC/1.5\r\nSet: local\r\n\r\ntext", 76),
        (b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: ham\r\n\r\n%PDF-1.7", 65),
        (b"CHECK SPAMC/1.5\r\n\r\n", 0),
    ],
)
def test_bad_requests_get_a_status(port, request_, status):
    assert ask(port, request_).startswith(b"SPAMD/1.1 %d " % status)


def test_tell_never_speaks_for_the_admin(port):
    raw = mail(NOTICE)
    tell = b"TELL SPAMC/1.5\r\nMessage-class: ham\r\nSet: local\r\nUser: <>\r\n\r\n"
    assert b"DidSet" in ask(port, tell + raw)
    wait_for(lambda: spamc(port, raw, "-u", "nobody", "-c")[0] == 0, "the correction")
    assert spamc(port, raw, "-u", "sam", "-c")[0] == 1


def test_tell_from_elsewhere_needs_the_policy(folder):
    """In a network namespace of its own, whose loopback also has an outside address."""
    require(SPAMC.exists(), "spamc")
    inside = [
        "unshare",
        "-n",
        "sh",
        "-c",
        'ip link set lo up; ip addr add 192.0.2.1 dev lo; exec "$@"',
        "sh",
    ]
    with Daemon(folder, "", "--spamd=192.0.2.1:1783", wrapper=inside) as daemon:

        def tell():
            command = [
                "nsenter",
                "-n",
                f"-t{daemon.process.pid}",
                SPAMC,
                "-d",
                "192.0.2.1",
                "-p",
                "1783",
                "-L",
                "spam",
            ]
            return subprocess.run(command, input=mail(), capture_output=True).returncode

        assert tell() != 0
        daemon.write_policy('feedback.tell_networks = ["192.0.2.0/24"]')
        wait_for(lambda: tell() == 0, "TELL to be accepted")


def test_exim(port, folder):
    assert "550 spam with 1000.0 points" in exim_says(folder, port, gtube())
    accepted = exim_says(folder, port, mail())
    assert "250 OK id=" in accepted and "defer" not in accepted


def test_ping_needs_no_blank_line_and_gets_past_idle_clients(port):
    address = Address(None, "127.0.0.1", port)
    with ExitStack() as clients:
        for number in range(900):
            clients.enter_context(address.connect(20)).sendall(
                b"CHECK SPAMC/1.5\r\n" * (number % 2)
            )
        with address.connect(20) as monitor:  # less than idle clients are otherwise given
            monitor.sendall(b"PING SPAMC/1.2\r\n")
            assert monitor.recv(99) == b"SPAMD/1.5 0 PONG\r\n"
        assert spamc(port, gtube(), "-c")[0] == 1


def test_with_a_full_disk_no_part_of_a_message_passes_for_the_whole(folder):
    port, raw = free_port(), gtube() + b"padding\r\n" * 600_000
    limited = ["prlimit", "--fsize=3000000", *POSTSIFT]
    with Daemon(folder, "", f"--spamd=127.0.0.1:{port}", command=limited):
        assert ask(port, b"PROCESS SPAMC/1.5\r\n\r\n" + raw).startswith(b"SPAMD/1.1 75 ")
        assert b"Spam: True" in ask(port, b"CHECK SPAMC/1.5\r\n\r\n" + raw)
        # spamc then passes the message on as it is.
        command = [SPAMC, "-d", "127.0.0.1", "-p", str(port), "-s", "9000000"]
        assert subprocess.run(command, input=raw, capture_output=True).stdout == raw


@pytest.mark.parametrize("over_tcp", [False, True])
@pytest.mark.parametrize(("mail_users", "action"), [("[]", "accept"), ('["4321"]', "tag")])
def test_only_a_mail_user_speaks_for_many(folder, over_tcp, mail_users, action):
    require(SPAMC.exists(), "spamc")
    port, path = free_port(), folder / "state/spamd.sock"
    listen = f"--spamd=127.0.0.1:{port}" if over_tcp else f"--spamd=unix:{path}"
    where = ["-d", "127.0.0.1", "-p", str(port)] if over_tcp else ["-U", path]
    as_user = [each.replace("65534", "4321") for each in AS_NOBODY]
    with Daemon(folder, f"feedback.mail_users = {mail_users}", listen) as daemon:
        for name in ("a", "b", "c"):
            tell = [*as_user, SPAMC, *where, "-L", "spam", "-u", name]
            subprocess.run(tell, input=mail(PITCH), check=True)
        wait_for(lambda: fate(daemon.send(mail(PITCH), to=["c@example.org"])) == "tag")
        assert fate(daemon.send(mail(PITCH), to=["sam@example.org"])) == action
    listed = postsift("history", "--corrections", "--json", f"--state={daemon.state}").splitlines()
    assert {json.loads(line)["told_by"] for line in listed} == {
        "4321" if action == "accept" else ""
    }
