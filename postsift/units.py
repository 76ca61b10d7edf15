"""The systemd files that `install` writes, and whether an admin has edited them since."""

import hashlib
import re
import sys
from importlib.resources import files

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

    def shipped(name: str) -> str:
        return files("postsift.systemd").joinpath(name).read_text()

    def unit(name: str) -> str:
        program = f'"{sys.executable}" -I -m postsift'
        return shipped(name).replace(_POSTFIX_SOCKET, socket).replace(_PROGRAM, program)

    folders = shipped("tmpfiles.conf") + (shipped("tmpfiles-postfix.conf") if for_postfix else "")
    texts = {
        **{f"etc/systemd/system/{name}": unit(name) for name in _UNITS},
        "etc/sysusers.d/postsift.conf": shipped("sysusers.conf"),
        "etc/tmpfiles.d/postsift.conf": folders,
    }
    return {path: f"{_SEAL}{_checksum(text)}\n{text}" for path, text in texts.items()}


def is_unedited(data: bytes) -> bool:
    text = data.decode(errors="replace")
    seal, _, rest = text.partition("\n")
    as_shipped = re.sub(r'(?m)^ExecStart="[^"]+" -I -m postsift', f"ExecStart={_PROGRAM}", text)
    as_shipped = as_shipped.replace("unix:/run/postsift/milter.sock", _POSTFIX_SOCKET)
    return seal == _SEAL + _checksum(rest) or _checksum(as_shipped) in _OF_0_1_0


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
