"""The short form of bench/soak.py."""

import shutil

from tests.rigs import soak
from tests.rigs.daemon import Daemon
from tests.rigs.mtas import Postfix


def test_nothing_is_lost_and_reloads_defer_nothing(folder, trained):
    shutil.copytree(trained, folder / "state")
    listen = Postfix.socket_in(folder)
    with (
        Daemon(folder, soak.POLICY.format(5), listen=listen, workers=2) as daemon,
        Postfix(folder, daemon.address, "tempfail") as postfix,
    ):
        replies, *_ = soak.soak(daemon, postfix, range(2000), 20, soak.reloads(daemon), 0.3)
        assert replies == {2: 1800, 5: 200}
        replies, *_ = soak.soak(daemon, postfix, range(2000, 4000), 20, soak.faults(daemon), 0.5)
        assert (replies[2], replies[5]) == (1800, 200)
        assert "is replaced" in daemon.log.read_text()
