"""When a login's mail is an incident, and what is kept of logins and first attempts."""

import time

from sqlalchemy import func, select

from postsift.engine import first_seen
from postsift.engine.site import Site
from postsift.engine.state import StateFolder
from postsift.engine.store import accounts, greylist, tables
from postsift.engine.store.accounts import Alert, Figures
from postsift.engine.store.courier import copy_changes
from postsift.engine.store.databases import Databases
from postsift.engine.store.schema import START, next_change
from tests.rigs.common import free_port, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.mail import mail


def test_one_alert_stands_for_an_incident(databases):
    start = time.time() - 200_000

    def is_new(kind, after):
        alert = Alert("pat", start + after, "mx1", kind, "", "")
        return accounts.raise_alert(database, alert) is alert

    with databases.site() as database:
        assert is_new("volume", 0) and not is_new("spam", 5) and not is_new("volume", 4000)
        assert is_new("spam", 4000) and not is_new("limit", 9000) and is_new("spam", 199_000)
        Site(databases).accounts.resume("Pat", "robin")
        assert is_new("spam", 200_100)
        accounts.prune(database, time.time() + 36 * 86400)
        assert accounts.latest_alerts(database) == []


def test_only_a_jump_in_volume_raises_an_alert(folder, monkeypatch):
    with Daemon(folder) as daemon:
        site = Site(Databases(StateFolder(daemon.state)))

        def alerts_after(login, count):
            to = [f"u{number}@else.test" for number in range(count)]
            daemon.send(mail(), "pat@example.org", to, login=login)
            # Alerts are raised in order, so once this one is there, so is any before it.
            daemon.send(mail(), "pat@example.org", to[:251], login=(mark := f"mark{time.time()}"))
            wait_for(lambda: f"alert for the login '{mark}'" in daemon.log.read_text())
            return daemon.log.read_text().count(f"alert for the login '{login}'")

        with monkeypatch.context() as patch, site.databases.site() as database:
            patch.setattr(accounts, "today", lambda day=accounts.today(): day - 30)  # noqa: B008
            monthly, stolen = (Figures(4, 300, spam, 0, 300, time.time()) for spam in (0, 4))
            accounts.add_figures(database, "mx1", {"news": monthly, "sam": stolen})
        assert [alerts_after("news", 500), alerts_after("news", 500)] == [0, 1]
        assert alerts_after("sam", 300) == alerts_after("pat", 300) == 1
        wait_for(lambda: any(a.login == "pat" and a.today.messages for a in site.accounts.list()))
        site.accounts.resume("pat", "robin")
        time.sleep(1)
        assert alerts_after("pat", 400) == 1


def test_a_suspension_holds_here_while_the_shared_database_is_down(tmp_path, postgres):
    down = Databases(StateFolder(tmp_path), f"postgresql://postsift@127.0.0.1:{free_port()}/site")
    up = Databases(down.state, postgres.new_database())
    with down.local() as local, up.site() as shared:
        accounts.add_figures(local, "mx1", {"pat@example.org": Figures(1, 2, time=time.time())})
        typo, outage = Site(down).accounts.suspend("pat", "robin").warnings
        assert "did you mean pat@example.org?" in typo and "on this host only" in outage
        for _ in range(2):
            copy_changes(local, shared, START)
            copy_changes(shared, local, START)
    found = [(each.suspension.who, each.total.recipients) for each in Site(up).accounts.list()]
    assert found == [("robin", 0), ("", 2)]


def test_the_earliest_attempt_stays_and_the_table_is_bounded(databases, monkeypatch):
    now, table = time.time(), tables.greylist
    monkeypatch.setattr(greylist, "MOST", 10)
    with databases.site() as database:
        for age in (5, 9, 7, first_seen.KEPT_SECONDS + 1):
            greylist.put_times(database, [{"hash": 0, "time": now - age}], next_change(database))
        assert database.value(select(table.c.time)) == now - 9
        rows = [{"hash": number, "time": now - 100 - number} for number in range(1, 30)]
        greylist.put_times(database, rows, next_change(database))
        for then, left in ((now, 10), (now + first_seen.KEPT_SECONDS, 0)):
            greylist.prune(database, then)
            assert database.value(select(func.count()).select_from(table)) == left
