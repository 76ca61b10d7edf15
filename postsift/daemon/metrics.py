"""Serves Prometheus metrics at /metrics, and health checks at /health and /alive."""

import os
import socket
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from postsift.daemon.gauges import Gauges
from postsift.daemon.reloader import Reloader
from postsift.daemon.status import SECONDS_BUCKETS, DaemonStatus


class _Collector(Collector):
    def __init__(self, status: DaemonStatus, gauges: Gauges) -> None:
        self._status = status
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        totals = self._status.totals()
        messages = CounterMetricFamily("postsift_messages", "Verdicts.", labels=["action", "stage"])
        for labels, count in totals.verdicts.items():
            messages.add_metric(labels, count)
        yield messages
        bounds = [*map(str, SECONDS_BUCKETS), "+Inf"]
        buckets = list(zip(bounds, accumulate(totals.durations), strict=True))
        yield HistogramMetricFamily(
            "postsift_scan_seconds", "Time to a verdict.", buckets, totals.seconds
        )
        alive = sum(worker.is_alive for worker in self._status.workers)
        yield GaugeMetricFamily("postsift_workers", "Workers that show life.", alive)
        for name, meaning, count in (
            ("worker_replacements", "Died, hung or grew.", self._status.replacements),
            ("step_faults", "Steps of a scan that failed.", totals.faults),
            ("dropped_verdicts", "Not in the history.", totals.dropped),
            ("outbound_alerts", "Logins that may be stolen.", totals.alerts),
            ("quarantine_failures", "Messages that could not be held or split.", totals.unkept),
            ("dns_queries", "Questions that the cache could not answer.", totals.dns_asked),
            ("dns_failures", "Those that no name server answered.", totals.dns_failed),
        ):
            yield CounterMetricFamily(f"postsift_{name}", meaning, count)
        waiting = sum(worker.waiting for worker in self._status.workers)
        yield GaugeMetricFamily("postsift_waiting_verdicts", "Not yet in the history.", waiting)
        fails = GaugeMetricFamily("postsift_database_failing", "1 if so.", labels=["database"])
        fails.add_metric(["local"], any(each.database_fails for each in self._status.workers))
        fails.add_metric(["shared"], self._status.courier.database_fails)
        yield fails
        yield from self._gauges.collect()


def _complaint(status: DaemonStatus, counts_database: bool) -> str:
    if not any(worker.is_alive for worker in status.workers):
        return "no worker is alive"
    # Not the shared one: with that down, a balancer would drop every host at once.
    if counts_database and any(worker.database_fails for worker in status.workers):
        return "the database in the state folder fails; see the log"
    return ""


def serve_metrics(listener: socket.socket, status: DaemonStatus, reloader: Reloader) -> None:
    """Runs until the supervisor is gone."""
    collector = _Collector(status, Gauges(reloader))

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                code, body = 200, generate_latest(collector)
            elif path in ("/health", "/healthz", "/alive"):
                complaint = _complaint(status, counts_database=path != "/alive")
                code, body = 503 if complaint else 200, f"{complaint or 'ok'}\n".encode()
            else:
                code, body = 404, b"try /metrics or /health\n"
            self.send_response(code)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            """A line for every scrape would bury the verdicts."""

    server = ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket, server.timeout = listener, 1
    listener.setblocking(True)
    supervisor = os.getppid()
    while os.getppid() == supervisor:
        reloader.refresh_policy()
        server.handle_request()
