"""Checks that clamd answers, and that it scans."""

import time

from postsift.doctor.diagnosis import Diagnosis
from postsift.engine import clamd
from postsift.engine.checks.clamav import ClamavSettings, address_of

_HARMLESS = b"Subject: postsift doctor\r\n\r\nThis is a test.\r\n"
_SECONDS = 5.0


def check_clamd(settings: ClamavSettings, user: str = "") -> Diagnosis:
    address, deadline = address_of(settings.socket), time.monotonic() + _SECONDS
    try:
        clamd.scan_mail(address, _HARMLESS, 0, deadline)
        version = clamd.version(address, deadline)
    except clamd.ClamdError as error:
        fate = "passes with no virus scan" if settings.on_error == "accept" else "is deferred"
        remedy = (
            f"Mail with attachments {fate}. See `systemctl status clamav-daemon`, and LocalSocket\n"
            "and LocalSocketMode, or TCPSocket, in /etc/clamav/clamd.conf."
        )
        for_user = f" for the service's user, {user}" if user else ""
        return Diagnosis("problem", f"clamd at {address} fails{for_user}: {error}", remedy)
    # Only the official signatures have a number and a date, after the program's version.
    if version.startswith("ClamAV") and "/" not in version:
        remedy = "Fetch them with `systemctl enable --now clamav-freshclam`."
        text = f"clamd at {address} scans, but has no official signatures: {version}"
        return Diagnosis("warning", text, remedy)
    return Diagnosis("ok", f"clamd at {address} scans: {version}")
