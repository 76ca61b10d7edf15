import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / ".cache/programs"
POSTSIFT = [sys.executable, "-m", "postsift"]
NO_DNS = "\n[dns]\nenabled = false\n"

# A port of our own on which nothing listens, so that no test hands mail to this machine's MTA.
_CLOSED = socket.socket()
_CLOSED.bind(("127.0.0.1", 0))
NO_SMTP = f'\n[quarantine]\nsmtp = "127.0.0.1:{_CLOSED.getsockname()[1]}"\n'


def require(found, what):
    """Skips where something is missing, except in CI, where all must run."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; see scripts/test")
    return found


def wait_for(condition, what="the condition", seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def open_folder():
    """A folder that other users can enter, with a path short enough for sockets."""
    folder = Path(tempfile.mkdtemp(prefix="postsift-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def small_disk(path, megabytes):
    require(os.geteuid() == 0, "root")
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", f"-osize={megabytes}m", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def filled(disk):
    """Leaves no byte free on a `small_disk`."""
    assert os.path.ismount(disk)
    with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        while filler.write(bytes(1 << 20)):
            pass
    try:
        yield
    finally:
        (disk / "filler").unlink()


def postsift(*arguments, status=0, stdin=b"", env=None):
    command = [*POSTSIFT, *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | (env or {}))
    out, errors = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in errors, errors
    assert result.returncode == status, out + errors
    return out + errors if status else out


def process_tree(pid):
    children = [
        int(child)
        for task in Path(f"/proc/{pid}/task").glob("*/children")
        for child in _read(task).split()
    ]
    return [pid, *(each for child in children for each in process_tree(child))]


def cpu_seconds(pid):
    """Of the whole tree, ended children included."""
    rows = (_read(f"/proc/{p}/stat").rpartition(")")[2].split() for p in process_tree(pid))
    return sum(int(ticks) for row in rows for ticks in row[11:15]) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, file, name):
    lines = _read(f"/proc/{pid}/{file}").splitlines()
    return sum(int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith(f"{name}:"))


def pss_megabytes(pid):
    return sum(megabytes(each, "smaps_rollup", "Pss") for each in process_tree(pid))


def _read(path):
    try:
        return Path(path).read_text()
    except OSError:  # the process has just ended
        return ""
