"""A daemon for trying things out, which shares nothing with an installed one."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from postsift.engine.errors import PostsiftError
from postsift.sockets import Address


class TrialDaemon(NamedTuple):
    milter: Address
    # One JSON object a line. It must be read, or the daemon comes to a halt.
    log: IO[str]


@contextmanager
def trial_daemon(
    folder: Path, policy: Path | None, environment: Mapping[str, str]
) -> Iterator[TrialDaemon]:
    """`folder` is its state. `environment` must name no database, spamd or metrics address."""
    milter = Address(folder / "milter.sock")
    command = [sys.executable, "-m", "postsift", "serve", "--workers=1", "--log-format=json"]
    command += [f"--listen={milter}", f"--policy={policy or ''}", f"--state={folder}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as daemon:
        try:
            assert daemon.stderr
            said = ""
            while "listening on" not in (line := daemon.stderr.readline()):
                if not line:
                    raise PostsiftError(f"the daemon did not start: {said.strip()}")
                said += line
            yield TrialDaemon(milter, daemon.stderr)
        finally:
            daemon.terminate()
