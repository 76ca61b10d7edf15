"""Layers, senders and traps, through the daemon and on both kinds of database."""

import json
import random

import pytest

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.lesson import TRAP, read_lesson
from postsift.engine.settings.policy import Policy
from postsift.engine.state import StateFolder
from postsift.engine.store import catching_up, corrections, layers, traps
from postsift.engine.store.databases import Databases
from postsift.sockets import Address
from tests.rigs.common import free_port, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import OFFER, PITCH, VARIANT, VERIFIER, mail, proven, reworded_pitch
from tests.rigs.stand_in import install_stand_in

PAT, SAM, TRAP_ADDRESS = "pat@example.org", "sam@example.org", "old@example.org"


@pytest.fixture(params=["sqlite", "postgres"])
def daemon(request, folder):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else ""
    port, policy = free_port(), f'site.traps = ["{TRAP_ADDRESS}"]\n{VERIFIER}'
    options = [f"--spamd=127.0.0.1:{port}", *[f"--database={url}"] * bool(url)]
    with Daemon(folder, policy, *options, workers=2) as daemon:
        daemon.spamd = Address(None, "127.0.0.1", port)
        daemon.databases = Databases(StateFolder(daemon.state), url or None)
        daemon.options = [f"--state={daemon.state}", f"--policy={daemon.policy}"]
        daemon.env = {"POSTSIFT_DATABASE": url}
        yield daemon


def tell(daemon, raw, user, what="Message-class: spam\r\nSet: local"):
    head = f"TELL SPAMC/1.5\r\n{what}\r\nUser: {user}\r\nContent-length: {len(raw)}\r\n\r\n"
    with daemon.spamd.connect(20) as connection:
        connection.sendall(head.encode() + raw)
        assert b"\r\nDid" in connection.makefile("rb").read()


def fates(daemon, raw, to, **client):
    return {fate(daemon.send(raw, to=(to,), **client)) for _ in range(4)}


def listed(daemon, *options):
    lines = postsift("history", "--json", *options, daemon.options[0], env=daemon.env)
    return list(map(json.loads, lines.splitlines()))


def test_junk_moves_generalise_for_their_user_then_by_quorum_and_can_be_taken_back(daemon):
    campaign, unseen = [reworded_pitch(seed) for seed in range(8)], reworded_pitch(99)

    def score(to):
        command = ["check", "--json", f"--to={to}", *daemon.options, "-"]
        return json.loads(postsift(*command, stdin=unseen, env=daemon.env))["score"]

    before = score(PAT)
    for raw in campaign:
        tell(daemon, raw, PAT)
    wait_for(lambda: fates(daemon, unseen, PAT) == {"tag"}, "the user's layer")
    assert score(SAM) == before
    assert fates(daemon, mail(), PAT) == {"accept"}
    for user in ("kim", "lee"):
        for raw in campaign:
            tell(daemon, raw, user)
    wait_for(lambda: fates(daemon, unseen, SAM) == {"tag"}, "the site's layer")
    for raw in campaign:
        tell(daemon, raw, PAT, "Remove: local")
    wait_for(lambda: score(PAT) == score(SAM) == before, "the layers to go")


def test_the_history_tells_a_junked_forgery_from_the_real_sender(daemon):
    forgery = mail(PITCH)
    daemon.send(forgery, to=(PAT,), ip="198.51.100.7")
    wait_for(lambda: listed(daemon), "the history")
    tell(daemon, forgery, PAT)
    wait_for(lambda: fates(daemon, mail(OFFER), PAT, ip="198.51.100.8") == {"tag"}, "the Junk move")
    assert fates(daemon, mail(OFFER), PAT) == fates(daemon, proven(VARIANT), PAT) == {"accept"}
    tell(daemon, proven(PITCH, "Benches"), PAT)
    wait_for(lambda: fates(daemon, proven(OFFER), PAT) == {"tag"}, "the proven Junk move")


def test_a_trap_teaches_the_site_but_not_by_a_bounce(daemon):
    assert fates(daemon, mail(VARIANT), SAM) == {"accept"}
    daemon.send(mail(OFFER), "", (TRAP_ADDRESS,))
    daemon.send(mail(OFFER, headers="Auto-Submitted: auto-replied\n"), to=(TRAP_ADDRESS,))
    daemon.send(mail(PITCH), to=("Old@Example.org",))
    wait_for(lambda: fates(daemon, mail(VARIANT), SAM) == {"tag"}, "the trap's lesson")
    (caught,) = listed(daemon, "--corrections")
    assert caught["user"] == TRAP
    forget = ["learn", "forget", "--all-users", "--id", caught["id"], *daemon.options]
    assert "Forgot 1" in postsift(*forget, env=daemon.env)
    wait_for(lambda: fates(daemon, mail(VARIANT), SAM) == {"accept"}, "the lesson to go")


@pytest.mark.parametrize("link", ["sender.test", "evil.test"])
def test_a_copy_sent_to_a_trap_does_not_tag_the_real_sender(folder, link):
    with Daemon(folder, f'site.traps = ["{TRAP_ADDRESS}"]\n{VERIFIER}') as daemon:
        real, copy = proven(PITCH + "https://sender.test/"), f"{PITCH}https://{link}/"
        daemon.send(real)
        for domain in ("one", "two", "three"):
            daemon.send(mail(copy, author=f"a@{domain}.test"), to=("old+x@example.org",))
        wait_for(lambda: fates(daemon, mail(copy, author="a@four.test"), SAM) == {"tag"})
        assert fates(daemon, real, SAM) == {"accept"}


def test_forgetting_follows_aliases(tmp_path):
    (tmp_path / "virtual").write_text(f"sales@example.org {PAT}")
    (tmp_path / "policy.toml").write_text('site.aliases = "virtual"')
    site = [f"--state={tmp_path}", f"--policy={tmp_path}/policy.toml"]
    for user in (PAT, SAM):
        postsift("learn", "spam", f"--user={user}", *site, stdin=mail())
    assert "Forgot 1" in postsift(
        "learn", "forget", "--user=sales@example.org", *site, stdin=mail()
    )
    assert postsift("history", "--corrections", *site).split()[3] == SAM


def test_traps_are_bounded(databases, stand_in, monkeypatch):
    def catch(authors):
        mails = (mail(f"{PITCH} {random.random()}", author=author) for author in authors)
        traps.learn_from_traps(database, [read_lesson(raw, "") for raw in mails], stand_in)
        return len(corrections.latest(database, TRAP, 9999))

    with databases.site() as database:
        assert catch(f"a{number}@sender.test" for number in range(9)) == traps.A_SENDER_A_DAY
        assert catch(f"a@{number}.test" for number in range(99)) == traps.A_DAY
        monkeypatch.setattr(traps, "A_DAY", 999)
        assert catch(f"b@{number}.example" for number in range(170)) == traps.TRAP_LESSONS


def test_learn_needs_no_daemon_and_forgetting_the_last_restores_the_score(tmp_path):
    install_stand_in(tmp_path)
    site = f"--state={tmp_path}"

    def score():
        return json.loads(postsift("check", "--json", site, "-", stdin=reworded_pitch(99)))["score"]

    scores = [score()]
    for raw in map(reworded_pitch, range(2)):
        postsift("learn", "spam", site, stdin=raw)
        scores.append(score())
    postsift("learn", "forget", site, stdin=raw)
    assert score() == scores[1] and len(set(scores)) == 3


def test_a_daemon_fits_what_is_missing_when_it_starts(folder, stand_in):
    with Daemon(folder) as daemon:
        assert fates(daemon, mail(), PAT) == {"accept"}
    lessons = [read_lesson(reworded_pitch(seed), "") for seed in range(8)]
    with Databases(StateFolder(folder / "state")).site() as database:
        corrections.learn(database, lessons, PAT, True, stand_in)
    with Daemon(folder) as daemon:
        wait_for(lambda: fates(daemon, reworded_pitch(99), PAT) == {"tag"}, "the layer")


@pytest.mark.parametrize("seed", range(3))
def test_catching_up_step_by_step_equals_reading_afresh(
    databases, stand_in, judge, monkeypatch, seed
):
    monkeypatch.setattr(catching_up, "MOST_CHANGES", 5)
    chance, feedback = random.Random(seed), Feedback()
    mails = [reworded_pitch(number) for number in range(4)]
    with databases.site() as database:
        for _ in range(25):
            lesson, user = read_lesson(chance.choice(mails), ""), chance.choice(["", PAT, SAM])
            corrections.learn(
                database, [lesson], user, chance.choice([True, False, None]), stand_in
            )
            feedback = catching_up.caught_up(feedback, database)
        list(layers.refit_stale(database, quorum_of(Policy())))
        assert list(layers.refit_stale(database, quorum_of(Policy()))) == []
        both = [catching_up.caught_up(each, database) for each in (feedback, Feedback())]
    assert set(both[0].corrections()) == set(both[1].corrections()) != set()
    for raw in mails:
        one, other = (judge(raw, "", each, recipients=(PAT,)).action for each in both)
        assert one == other
