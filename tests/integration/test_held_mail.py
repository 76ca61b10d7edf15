"""Held mail when things go wrong, on both databases and across hosts."""

import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from aiosmtpd.controller import Controller
from sqlalchemy import update

from postsift.engine.policy.load import parse_policy
from postsift.engine.quarantine import passes
from postsift.engine.quarantine.carrying import Carrier
from postsift.engine.quarantine.expiry import expire
from postsift.engine.site import Site
from postsift.engine.site.quarantine import NotHeld
from postsift.engine.state import StateFolder
from postsift.engine.store import held
from postsift.engine.store.databases import Databases
from postsift.engine.store.entries import Search
from postsift.engine.store.held import ANY_STATE, Copy, Data, Held, HeldSearch, QuarantineFull
from postsift.engine.store.tables import held_copies
from postsift.sockets import Address
from tests.rigs.common import NO_SMTP, filled, free_port, small_disk, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.gateway import HOLDS, OPEN, RECIPIENTS, TAGS, Gateway, gateway, policy_for
from tests.rigs.mail import gtube, mail
from tests.rigs.mtas import Harness, Postfix

DAY = 86400
EVERYTHING = HeldSearch(states=ANY_STATE)


def site_of(daemon, url=None):
    return Site(Databases(StateFolder(daemon.state), url), daemon.policy)


def hold(database, number, *to, age=0, login="", size=100, most=1e9, **state):
    then = time.time() - age * DAY
    copies = tuple(
        Copy(each, each, "held", 9, (), then)._replace(**state) for each in to or [HOLDS]
    )
    facts = f"{number:016x}", then, "mx", 1, f"Q{number}", "", login, "a@sender.test", ""
    message = Held(*facts, f"subject {number}", size, False, copies)
    held.add(database, message, Data(b"Subject: held\r\n", b"", b"\r\n" + b"x" * size), most)
    return message.id


def test_a_pass_works_once_among_all_hosts_and_for_one_message(folder, postgres):
    url, raw = postgres.new_database(), gtube()
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(Daemon(folder / name, RECIPIENTS, f"--database={url}", workers=2))
            for name in "ab"
        ]
        database = stack.enter_context(site_of(hosts[0], url).databases.site())
        token = passes.issue(database, "a@sender.test", [TAGS], raw)

        def offer(host=hosts[0], raw=raw, sender="a@sender.test", to=(TAGS,)):
            return host.send(f"X-Postsift-Pass: {token}\r\n".encode() + raw, sender, to)

        for changed in (
            {"raw": raw + b"more\r\n"},
            {"raw": gtube(author="boss@example.org")},
            {"raw": gtube(headers="Subject: other\n")},
            {"sender": "b@sender.test"},
            {"to": (TAGS, OPEN)},
        ):
            assert offer(**changed).refusal.startswith("554")
        with ThreadPoolExecutor(8) as pool:
            outcomes = list(pool.map(offer, hosts * 4))
        assert sorted(map(fate, outcomes)) == ["accept"] + ["tag"] * 7
        assert not any(each.header("X-Postsift-Pass") for each in outcomes)


def test_one_host_releases_what_another_held_while_the_database_was_down(folder, postgres):
    url = postgres.new_database()
    with gateway(Postfix, folder, "", f"--database={url}") as first:
        postgres.stop()
        try:
            first.send(gtube(subject="during"), OPEN, TAGS, HOLDS)
            assert list(first.copies(1)) == [OPEN]
        finally:
            postgres.start()
        assert b"X-Spam-Flag: YES" in first.copies(1)[TAGS]
        first.send(gtube(subject="after"), HOLDS)
        (folder / "second").mkdir()
        other = Site(Databases(StateFolder(folder / "second"), url), first.daemon.policy).quarantine
        wait_for(lambda: other.count(HeldSearch()) == 2)

        with ThreadPoolExecutor(4) as pool:
            sent = list(pool.map(lambda _: other.send_digests().listed, range(4)))
        assert [each for each in sent if each] == [{HOLDS: 2}] and first.copies(1)

        def release(quarantine, name):
            try:
                return quarantine.release(name, "alex").copies
            except NotHeld:
                return []

        both = [other, site_of(first.daemon, url).quarantine]
        for message in other.list(HeldSearch(), 10):
            assert other.show(message.id).raw.endswith(gtube(subject=message.subject))
            with ThreadPoolExecutor(2) as pool:
                assert any(pool.map(release, both, [message.id] * 2))
            assert b"X-Spam" not in first.copies(1)[HOLDS]
        assert not first.mta.held() and not list(first.mta.mailbox.glob("*"))
        history = site_of(first.daemon, url).history.search(Search(), 10)
        assert [entry.actions[HOLDS] for entry in history] == ["released"] * 2


@pytest.mark.parametrize("greeting", [None, b"421 busy\r\n"])
def test_a_message_is_not_split_while_nothing_answers(folder, greeting):
    def greet():
        with server.accept()[0] as line:
            line.sendall(greeting)

    with socket.socket() as server, ThreadPoolExecutor(1) as pool:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        with Daemon(folder, policy_for(server.getsockname()[1])) as daemon:
            if greeting:
                server.listen()
                pool.submit(greet)
            shared = daemon.send(gtube(), to=(OPEN, TAGS, HOLDS), lets_go=True)
            assert fate(shared) == "tag" and not shared.dropped
            assert "nothing answers" in daemon.logged(shared)["detail"]
            assert not site_of(daemon).quarantine.count(EVERYTHING)
            # Holding needs no server.
            assert daemon.send(gtube(), to=(OPEN, HOLDS), lets_go=True).dropped == [f"<{HOLDS}>"]


def test_copies_wait_for_the_mta_and_outlive_the_daemon(folder):
    class Deferring:
        async def handle_MAIL(self, *_):
            return "451 4.3.0 not now"

    port = free_port()
    with Daemon(folder, policy_for(port)) as daemon:
        busy = Controller(Deferring(), "127.0.0.1", port, server_hostname="busy")
        busy.start()
        try:
            outcome = daemon.send(gtube(), to=(OPEN, TAGS, HOLDS), lets_go=True)
            wait_for(lambda: "will be tried again" in daemon.log.read_text())
        finally:
            busy.stop()
        assert sorted(outcome.dropped) == [f"<{HOLDS}>", f"<{TAGS}>"] and fate(outcome) == "accept"
        quarantine = site_of(daemon).quarantine
        (copy,) = quarantine.release(outcome.queue_id, "alex", [HOLDS]).copies
        assert copy.state == "releasing" and "refused" in copy.fault
    with site_of(daemon).databases.site() as database:
        database.execute(update(held_copies).values(due=time.time() + 4))
    with Daemon(folder, policy_for(port)) as daemon, Harness(folder, daemon.address, port) as mta:
        site = Gateway(mta, daemon)
        copies = site.copies(2)
        assert b"X-Spam-Flag: YES" in copies[TAGS] and b"X-Spam" not in copies[HOLDS]
        assert not any(b"Postsift-Pass" in raw for raw in copies.values())
        # This harness is where the daemon hands over, so it lets go of mail too.
        site.send(gtube(subject="through the harness"), HOLDS)
        wait_for(lambda: [each["subject"] for each in site.held()] == ["through the harness"])
        assert not mta.held()


def test_with_a_full_disk_the_mta_holds_and_a_split_is_delivered_to_all(folder, usual_site):
    with small_disk(folder / "state", 60) as state:
        shutil.copytree(usual_site / "models", state / "models")
        with gateway(Postfix, folder) as site:
            large = gtube() + b"filler\r\n" * 100_000
            with filled(state):
                site.send(large, HOLDS)
                site.send(large, OPEN, TAGS, HOLDS)
            assert all(b"SHARED" not in raw for raw in site.copies(3).values())
            assert len(site.mta.held()) == 1 and not site.held()


def test_observing_changes_nothing_and_ordinary_mail_starts_nothing(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with Daemon(folder, RECIPIENTS + "[actions]\nobserve = true") as daemon:
        outcome = daemon.send(gtube(), to=(OPEN, TAGS, HOLDS), lets_go=True)
        assert outcome.message() == gtube() and not (outcome.dropped or outcome.is_discarded)
        daemon.write_policy(RECIPIENTS)
        wait_for(lambda: fate(daemon.send(gtube(), to=(TAGS,), lets_go=True)) == "tag")
        assert fate(daemon.send(mail(), to=(OPEN, TAGS, HOLDS), lets_go=True)) == "accept"
        names = ("engine.quarantine", "store.held", "smtplib")
        assert not any(name in daemon.log.read_text() for name in names)
        assert daemon.send(gtube(), to=(HOLDS,), lets_go=True).is_discarded
        assert "engine.quarantine" in daemon.log.read_text()


def test_the_daemon_sends_digests_and_tells_the_admin_of_the_rest(folder):
    listen = Postfix.socket_in(folder)
    settings = "smtpd_recipient_restrictions = check_recipient_access inline:{gone@=REJECT}"
    more = 'digest_hour = 0\n[site]\ndomains = ["example.org"]\ntraps = ["trap@example.org"]'
    shutil.copytree(Daemon.usual_models, folder / "state/models")
    shutil.chown(folder / "state", 65534)
    with Databases(StateFolder(folder / "state")).site() as database:
        own = hold(database, 1, age=1)
        others = [hold(database, 2, "stranger@else.test", age=1, login="pat")]
        for number, to in enumerate(["trap@example.org", "gone@example.org", "b@else.test"], 3):
            others.append(hold(database, number, to, age=1))
    with (
        Postfix(folder, Address.parse(listen), settings=settings) as postfix,
        Daemon(folder, policy_for(postfix.port, more), listen=listen, workers=2) as daemon,
    ):
        site = Gateway(postfix, daemon)
        for to, raw in site.copies(2).items():
            listed = [name for name in (own, *others) if name.encode() in raw]
            assert listed == {HOLDS: [own], "admin@example.org": others}[to]
        wait_for(lambda: all(each["copies"][0]["told"] for each in site.held()))
        assert "It is still held" in site.run("quarantine", "release", others[2], status=1)
        assert "554" in site.run("quarantine", "show", others[2])
        assert not list(postfix.mailbox.glob("*"))


def test_nothing_expires_untold_unless_the_admin_sets_a_limit(databases, tmp_path):
    def left(settings=""):
        expire(database, parse_policy(NO_SMTP + settings, tmp_path))
        return sorted(int(each.id, 16) for each in held.find(database, EVERYTHING, 99))

    now = time.time()
    with databases.site() as database:
        hold(database, 1, age=400)
        hold(database, 2, age=400, told=now - 2 * DAY, size=500_000)
        hold(database, 3, age=400, told=now - 31 * DAY)
        half_told = hold(database, 4, HOLDS, TAGS, age=400)
        held.change(database, half_told, {TAGS}, ("held",), told=now - 31 * DAY)
        hold(database, 5, age=400, state="releasing")
        deleted = hold(database, 6, age=1, state="deleted")
        hold(database, 7, age=0)
        assert left() == [1, 2, 4, 5, 6, 7] and not held.data_of(database, deleted)
        with pytest.raises(QuarantineFull):
            hold(database, 8, most=510_000, size=9000)
        assert left("megabytes = 0.001") == [1, 4, 5, 6, 7]
        assert left("most_days = 300") == [5, 6, 7]
        held.remove(database, [each.id for each in held.find(database, EVERYTHING, 99)])
        assert held.bytes_used(database) == 0


def test_a_recipient_sees_and_changes_only_their_own(databases):
    with databases.site() as database:
        names = [hold(database, n, *[HOLDS, TAGS][: 1 + n % 2], age=n) for n in range(10)]
    quarantine = Site(databases).quarantine
    page = quarantine.list(HeldSearch(recipient=TAGS), 2, skip=1)
    assert [each.id for each in page] == [names[3], names[5]]
    assert {copy.address for each in page for copy in each.copies} == {TAGS}
    assert quarantine.count(HeldSearch(text="JECT 7")) == 1
    for name in (names[0], "\0", "", "%"):
        for act in (quarantine.delete, quarantine.restore, quarantine.release):
            with pytest.raises(NotHeld):
                act(name, "pat", [TAGS])
        with pytest.raises(NotHeld):
            quarantine.show(name, [TAGS])
    assert quarantine.delete(names[1], "pat", [TAGS.upper()]) == [TAGS]
    assert [copy.state for copy in quarantine.show(names[1]).message.copies] == ["held", "deleted"]
    assert quarantine.restore(names[1], "pat") == [TAGS]


def test_migrate_moves_held_mail(tmp_path, postgres):
    state = StateFolder(tmp_path)
    with Databases(state).site() as database:
        name = hold(database, 1)
    site = Site(Databases(state, postgres.new_database()))
    site.history.move_to_shared()
    assert site.quarantine.show(name).raw.endswith(b"x" * 100)
    assert not Site(Databases(state)).quarantine.count(EVERYTHING)


def test_nothing_is_kept_for_an_mta_that_has_hung_up(folder):
    with Daemon(folder, RECIPIENTS) as daemon, site_of(daemon).databases.site() as database:
        with database.transaction(), daemon.client(lets_go=True) as mta:
            mta.mail("a@sender.test")
            mta.rcpt(HOLDS)
            mta._socket.settimeout(0.5)
            with pytest.raises(TimeoutError):
                mta.send_message(gtube())
        wait_for(lambda: "the MTA has hung up" in daemon.log.read_text())
        assert not held.count(database, EVERYTHING)


def test_a_full_quarantine_costs_no_worker(folder):
    """Each refusal closes a database connection, while the MTA's connections come and go."""
    with Daemon(folder, policy_for(free_port(), "megabytes = 0.001")) as daemon:
        workers = set(daemon.workers())
        with ThreadPoolExecutor(8) as pool:
            sent = pool.map(lambda _: daemon.send(gtube(), to=(HOLDS,), lets_go=True), range(300))
            assert all(outcome.quarantine for outcome in sent)
        assert workers <= set(daemon.workers())


def test_a_worker_that_must_stop_begins_no_hand_over(tmp_path):
    state, policy = StateFolder(tmp_path), parse_policy(NO_SMTP, tmp_path)
    with Databases(state).site() as database:
        hold(database, 1, state="releasing")
        # The first is told to stop while it waits for its turn.
        for answers, tries in (([False, True], 0), ([False, False], 1)):
            Carrier(database, policy, state).carry_due(iter(answers).__next__)
            assert held.find(database, EVERYTHING, 1)[0].copies[0].tries == tries
