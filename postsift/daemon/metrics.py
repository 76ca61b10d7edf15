"""Serves Prometheus metrics at /metrics and a health check at /health."""

import os
import socket
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from postsift.daemon.status import SECONDS_BUCKETS, DaemonStatus


class _Collector(Collector):
    def __init__(self, status: DaemonStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        seconds, verdicts, durations = self._status.totals()
        messages = CounterMetricFamily("postsift_messages", "Verdicts.", labels=["action", "stage"])
        for labels, count in verdicts.items():
            messages.add_metric(labels, count)
        yield messages
        buckets = list(
            zip([*map(str, SECONDS_BUCKETS), "+Inf"], accumulate(durations), strict=True)
        )
        yield HistogramMetricFamily("postsift_scan_seconds", "Time to a verdict.", buckets, seconds)
        alive = sum(row.is_alive for row in self._status.rows)
        yield GaugeMetricFamily("postsift_workers", "Workers that show life.", alive)
        replaced = self._status.replacements
        yield CounterMetricFamily("postsift_worker_replacements", "Died, hung or grew.", replaced)


def serve_metrics(listener: socket.socket, status: DaemonStatus) -> None:
    """Runs until the supervisor is gone."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                code, body = 200, generate_latest(_Collector(status))
            elif path in ("/health", "/healthz"):
                healthy = any(row.is_alive for row in status.rows)
                code, body = (200, b"ok\n") if healthy else (503, b"no worker is alive\n")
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
        server.handle_request()
