"""How postsift was installed, and so how an extra is added."""

import shlex
import sys
import sysconfig
from pathlib import Path


def is_debian_package() -> bool:
    return Path(sys.prefix, "debian-package").exists()


def how_to_add(extra: str) -> str:
    """The package lacks only `train`."""
    if is_debian_package():
        return "install the package postsift-train, which `scripts/build-deb --train` builds"
    pip = Path(sys.executable).with_name("pip")
    command = [str(pip)] if pip.exists() else [sys.executable, "-m", "pip"]
    packages = Path(sysconfig.get_path("purelib"))
    sudo = ["sudo"] if packages.exists() and packages.stat().st_uid == 0 else []
    # Where it is installed, pip takes the name for that copy, and adds only the extra's libraries.
    is_installed = any(packages.glob("postsift-*.dist-info"))
    line = shlex.join(
        [*sudo, *command, "install", f"{'postsift' if is_installed else '.'}[{extra}]"]
    )
    return f"run: {line}" if is_installed else f"in a clone of postsift run: {line}"
