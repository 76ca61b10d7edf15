import logging
import threading
import time

from postsift.daemon import jobs
from postsift.daemon.reloader import Reloader
from postsift.daemon.scheduler import Scheduler
from postsift.engine.state import StateFolder
from postsift.engine.store import corrections
from postsift.engine.store.databases import Databases
from postsift.engine.store.schema import next_change
from tests.rigs.common import wait_for


def test_a_job_that_fails_or_hangs_holds_up_no_other(caplog):
    scheduler, runs, release = Scheduler(), [], threading.Event()
    caplog.set_level(logging.INFO)

    def flaky():
        runs.append("flaky")
        assert runs.count("flaky") > 3, "not yet"

    scheduler.every(0.001, "hanging", release.wait)
    scheduler.every(0.001, "the flaky job", flaky)
    scheduler.every(999, "the last", lambda: runs.append("last"), runs_at_stop=True)
    wait_for(lambda: "the flaky job works again" in caplog.text)
    scheduler.stop()
    release.set()
    assert (caplog.text.count("the flaky job fails"), runs.count("last")) == (1, 1)


def test_contacts_expire_and_counts_are_shared_while_workers_run(tmp_path, monkeypatch):
    databases, scheduler = Databases(StateFolder(tmp_path)), Scheduler()
    with databases.local() as database:
        contact = {"hash": 7, "time": time.time() - 86400}
        corrections.put_contacts(database, [contact], next_change(database))
    reloaders = [Reloader(None, databases) for _ in range(2)]
    one, other = (jobs.LocalJobs(scheduler, reloader, print) for reloader in reloaders)
    try:
        one.counters.add("pat", 10**9, 5)
        wait_for(lambda: other.counters.get("pat", 10**9) == 5, "the count")
        wait_for(lambda: reloaders[0].feedback.contacts == {7}, "the contact")
        monkeypatch.setattr(corrections, "CONTACT_DAYS", 0.5)
        monkeypatch.setattr(jobs, "_EXPIRE_EVERY", 0)
        wait_for(lambda: not reloaders[0].feedback.contacts, "the contact to expire")
    finally:
        scheduler.stop()
