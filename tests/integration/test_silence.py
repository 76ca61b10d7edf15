"""No command looks anything up, connects anywhere, or writes outside the state folder."""

import os
import re
import shutil
import subprocess

import pytest

from postsift.milter.harness.tour import SAMPLES
from tests.rigs.common import POSTSIFT, process_tree, require
from tests.rigs.daemon import Daemon
from tests.rigs.stand_in import install_stand_in


@pytest.fixture
def watched(folder, monkeypatch):
    """Runs a command with only loopback, and traces each address that it names."""
    require(os.geteuid() == 0 and shutil.which("strace"), "strace and root")
    elsewhere = [folder / "home", folder / "tmp"]
    for path, variable in zip(elsewhere, ("HOME", "TMPDIR"), strict=True):
        path.mkdir()
        path.chmod(0o777)
        monkeypatch.setenv(variable, str(path))
    # Each of these would keep a library quiet, or send its files elsewhere.
    for variable in ("CI", "ORT_DISABLE_TELEMETRY", "TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    trace = folder / "trace"
    yield [
        *("unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
        *("strace", "-f", "--seccomp-bpf", f"-o{trace}", "-etrace=connect,sendto,sendmsg,sendmmsg"),
    ]
    assert "exited with 0" in trace.read_text()
    assert re.findall(r".*AF_INET.*", trace.read_text()) == []
    assert [path for each in elsewhere for path in each.rglob("*")] == []


def test_serve(folder, watched):
    (folder / "state").mkdir()
    install_stand_in(folder / "state", escalates=True)
    with Daemon(folder, wrapper=watched) as daemon:
        stages = {
            daemon.logged(daemon.send(s.read_bytes()))["stage"] for s in SAMPLES.glob("*.eml")
        }
        os.kill(process_tree(daemon.process.pid)[1], 15)
        daemon.process.wait(90)
    assert "lstm" in stages


def test_check(folder, watched):
    install_stand_in(folder, escalates=True)
    checked = subprocess.run(
        [*watched, *POSTSIFT, "check", f"--state={folder}", SAMPLES], stdout=subprocess.PIPE
    )
    assert b" lstm " in checked.stdout


def test_train(folder, watched, labelled):
    command = [*watched, *POSTSIFT, "train", f"--state={folder}/state", *labelled[:2]]
    subprocess.run(command, check=True)
