"""The console on sample mail, with a daemon and a mail server of its own."""

import asyncio
import secrets
import socket
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from postsift.engine.site import Site
from postsift.engine.state import StateFolder
from postsift.engine.store.audit import Actor
from postsift.engine.store.databases import Databases
from postsift.milter.harness.server import Harness
from postsift.milter.harness.trial import trial_daemon
from postsift.sockets import Address
from postsift.web.sample_week import WEEK, fill

ADMIN = "demo"


class Demo(NamedTuple):
    site: Site
    milter: Address
    password: str
    # To the page of the recipient who gets the most mail.
    link: str
    smtp_port: int
    maildir: Path


@contextmanager
def demo_site(folder: Path, url: str, environment: Mapping[str, str]) -> Iterator[Demo]:
    smtp, policy = Address(None, "127.0.0.1", 0).listen(), folder / "policy.toml"
    port, maildir = smtp.getsockname()[1], folder / "Maildir"
    policy.write_text(WEEK.policy.format(url=url, smtp_port=port))
    site, actor = Site(Databases(StateFolder(folder)), policy), Actor("demo", "command line")
    site.access.add_admin(ADMIN, password := secrets.token_hex(8), actor)
    fill(site, ADMIN)
    link = site.access.link_for(next(iter(WEEK.recipients)), actor)
    with trial_daemon(folder, policy, environment) as daemon:
        harness = Harness(daemon.milter, maildir, None, lambda queue_id, outcome: None)
        threading.Thread(target=asyncio.run, args=[_serve(harness, smtp)], daemon=True).start()
        # The daemon halts unless its log is read.
        threading.Thread(target=deque, args=[daemon.log, 0], daemon=True).start()
        yield Demo(site, daemon.milter, password, link, port, maildir)


async def _serve(harness: Harness, listener: socket.socket) -> None:
    await (await harness.start(listener)).serve_forever()
