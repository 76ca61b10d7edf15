"""The metrics that are read from the disk and the database at each scrape."""

import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily as Gauge

from postsift.daemon.reloader import Reloader
from postsift.engine.errors import StoreError
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.store import backlog, held
from postsift.engine.store.backlog import Backlog

_PATIENCE = 2.0
_NOTHING_HELD = Backlog(0, dict.fromkeys(held.WAITING, 0), 0, "", 0)


class Gauges:
    """What cannot be read in time is left out, so that a scrape never waits for a database."""

    def __init__(self, reloader: Reloader) -> None:
        self._reloader = reloader
        self._reader = ThreadPoolExecutor(1)
        self._reading: Future[tuple[int, Backlog]] | None = None

    def collect(self) -> Iterator[Metric]:
        databases = self._reloader.databases
        sizes = Gauge("postsift_database_bytes", "Size on disk.", labels=["database"])
        with suppress(OSError):
            free = shutil.disk_usage(databases.state.folder).free
            yield Gauge("postsift_state_free_bytes", "Room left for the state folder.", free)
            files = (Path(f"{databases.local_path}{end}") for end in ("", "-wal"))
            sizes.add_metric(["local"], sum(file.stat().st_size for file in files if file.exists()))
        if not self._reading or self._reading.done():
            self._reading = self._reader.submit(self._read)
        with suppress(StoreError, OSError):  # a timeout too
            size, found = self._reading.result(_PATIENCE)
            if databases.url:
                sizes.add_metric(["shared"], size)
            yield from self._of_quarantine(found)
        yield sizes

    def _read(self) -> tuple[int, Backlog]:
        with self._reloader.databases.site_if_any(_PATIENCE) or nullcontext() as database:
            return (
                (database.size(), backlog.backlog_of(database)) if database else (0, _NOTHING_HELD)
            )

    def _of_quarantine(self, found: Backlog) -> Iterator[Metric]:
        copies = Gauge("postsift_quarantine_copies", "One for each recipient.", labels=["state"])
        for state, count in found.copies.items():
            copies.add_metric([state], count)
        yield copies
        most = self._reloader.policy[QuarantineSettings].megabytes * 1e6
        yield Gauge("postsift_quarantine_bytes", "What held mail takes.", found.bytes)
        yield Gauge("postsift_quarantine_limit_bytes", "What it may take.", most)
        yield Gauge("postsift_quarantine_stuck_copies", "Their hand-over fails.", found.stuck)
        yield Gauge("postsift_quarantine_untold_copies", "No digest listed them.", found.untold)
