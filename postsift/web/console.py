"""What the console keeps between requests: the site, and what `doctor` last said."""

import logging
import subprocess
import threading
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from postsift.doctor.diagnosis import NEEDS_ROOT
from postsift.engine.errors import PostsiftError
from postsift.engine.files import Stamp, stamp
from postsift.engine.site import Site

_DOCTOR_EVERY, _DOCTOR_PATIENCE = 30.0, 60.0
log = logging.getLogger(__name__)


class Finding(msgspec.Struct):
    level: str
    text: str
    remedy: str = ""


class Checkup(msgspec.Struct):
    time: datetime
    findings: list[Finding]


class Doctor:
    """Runs `postsift doctor` in a process of its own, since that may change its user."""

    def __init__(self, command: Sequence[str], environment: dict[str, str]) -> None:
        self._command, self._environment = command, environment
        self._running = threading.Lock()
        self.last: Checkup | None = None

    @property
    def is_due(self) -> bool:
        return not self.last or time.time() > self.last.time.timestamp() + _DOCTOR_EVERY

    def checkup(self) -> Checkup:
        with self._running:
            if self.is_due or not self.last:
                findings = self._findings()
                self.last = Checkup(datetime.now().astimezone(), findings)
            return self.last

    def _findings(self) -> list[Finding]:
        try:
            ran = subprocess.run(
                self._command, env=self._environment, capture_output=True, timeout=_DOCTOR_PATIENCE
            )
        except subprocess.TimeoutExpired:
            return [Finding("problem", f"doctor did not finish within {_DOCTOR_PATIENCE:g} s")]
        found = msgspec.json.Decoder(Finding).decode_lines(ran.stdout)
        for each in found:
            # The console is not root, by design.
            each.level = "unchecked" if each.remedy == NEEDS_ROOT else each.level
        if ran.returncode and not any(each.level in ("problem", "unchecked") for each in found):
            cause = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            found.append(Finding("problem", f"doctor failed: {cause}"))
        return found


class Console:
    def __init__(self, site: Site, doctor: Doctor) -> None:
        self.doctor = doctor
        self._site = site
        self._stamps = self._stamps_now()

    @property
    def site(self) -> Site:
        """Read again when the policy or the model changes. Like the daemon, it keeps a good one."""
        if (stamps := self._stamps_now()) != self._stamps:
            fresh = Site(self._site.databases, self._site.policy_file)
            try:
                fresh.policy  # noqa: B018
                self._site = fresh
            except PostsiftError as error:
                log.error("the last good policy stays in force: %s", error)
            self._stamps = stamps
        return self._site

    def _stamps_now(self) -> dict[Path, Stamp]:
        return {file: stamp(file) for file in (*self._site.policy.files, self._site.state.pointer)}
