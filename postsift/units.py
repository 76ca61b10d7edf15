"""The systemd files of `install` and of the package, and whether an admin has edited them."""

import hashlib
import re
import sys
from importlib.resources import files
from pathlib import Path

PACKAGED_UNITS = Path("usr/lib/systemd/system")
_UNITS = (
    "postsift.service",
    "postsift-train.service",
    "postsift-train.timer",
    "postsift-web.service",
)
_PROGRAM = "/usr/bin/env postsift"
_POSTFIX_SOCKET = "unix:/var/spool/postfix/postsift/milter.sock"
_SEAL = "# `postsift install` replaces this file only while it matches this checksum: "
# Release 0.1.0 sealed nothing. These are the checksums of its files as they were shipped.
_OF_0_1_0 = frozenset(
    "a93a256e2a7bebd6 06216de682102cd7 522b2b20f1291c40 74025c5d523c8446 e8bc3bb47f67455d "
    "d24452669f25b1f5".split()
)


def system_files(socket: str, for_postfix: bool) -> dict[str, str]:
    """The text of each file, by its path below the root."""

    def unit(name: str) -> str:
        program = f'"{sys.executable}" -I -m postsift'
        return _shipped(name).replace(_POSTFIX_SOCKET, socket).replace(_PROGRAM, program)

    folders = _shipped("tmpfiles.conf") + (_shipped("tmpfiles-postfix.conf") if for_postfix else "")
    texts = {
        **{f"etc/systemd/system/{name}": unit(name) for name in _UNITS},
        "etc/sysusers.d/postsift.conf": _shipped("sysusers.conf"),
        "etc/tmpfiles.d/postsift.conf": folders,
    }
    return {path: f"{_SEAL}{_checksum(text)}\n{text}" for path, text in texts.items()}


def packaged_units() -> dict[str, str]:
    """The text of each, by its name. They find the MTA at each start."""
    listen = f"Environment=POSTSIFT_LISTEN={_POSTFIX_SOCKET}"
    return {
        name: re.sub(r"# `postsift install` writes.*\n", "", _shipped(name))
        .replace("[Unit]\n", "[Unit]\nDocumentation=man:postsift(8)\n")
        .replace(listen, "ExecStartPre=+/usr/lib/postsift/socket-folder")
        .replace(_PROGRAM, "/usr/bin/postsift")
        for name in _UNITS
    }


def is_unedited(data: bytes) -> bool:
    text = data.decode(errors="replace")
    seal, _, rest = text.partition("\n")
    as_shipped = re.sub(r'(?m)^ExecStart="[^"]+" -I -m postsift', f"ExecStart={_PROGRAM}", text)
    as_shipped = as_shipped.replace("unix:/run/postsift/milter.sock", _POSTFIX_SOCKET)
    return seal == _SEAL + _checksum(rest) or _checksum(as_shipped) in _OF_0_1_0


def _shipped(name: str) -> str:
    return files("postsift.systemd").joinpath(name).read_text()


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
