"""Serves the console with waitress."""

import logging
import signal
import socket
import sys
import threading
from typing import Any

from waitress.server import create_server

from postsift.engine.settings.web import WebSettings
from postsift.web.app import LARGEST_REQUEST, create_app
from postsift.web.console import Console

_THREADS = 8


def serve(console: Console, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C."""
    web = console.site.policy[WebSettings]
    proxy: dict[str, Any] = {
        "trusted_proxy": web.proxy,
        "trusted_proxy_headers": {"x-forwarded-for"},
    }
    server = create_server(
        create_app(console),
        sockets=[listener],
        threads=_THREADS,
        url_prefix=web.path,
        max_request_body_size=LARGEST_REQUEST,
        ident="postsift",
        **(proxy if web.url else {}),
    )
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    threading.Thread(target=console.doctor.checkup, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    server.run()
