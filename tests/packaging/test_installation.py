import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.rigs.common import ROOT, postsift, require
from tests.rigs.daemon import Daemon, fate
from tests.rigs.mail import gtube


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_our_folder_does_not_hide_pymilter():
    assert not (ROOT / "milter/__init__.py").exists()
    run(sys.executable, "-c", "import milter; milter.main", cwd=ROOT)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_base_install_filters_outside_the_checkout(folder, source):
    copy = folder / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignored)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", folder, copy)
        (package,) = folder.glob("*.whl")
        shipped = set(zipfile.ZipFile(package).namelist())
        for top in ("engine", "milter", "policies", "systemd"):
            files = (path.relative_to(copy) for path in (copy / top).rglob("*") if path.is_file())
            assert {f"postsift/{path}" for path in files} <= shipped
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
            run("git", *command, cwd=copy)
        package = f"git+file://{copy}"
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-compile", package)
    shutil.rmtree(copy)
    program = folder / "venv/bin/postsift"
    checked = run(program, "check", "--json", "-", input=gtube().decode(), cwd=folder)
    assert json.loads(checked)["score"] == 1000
    with Daemon(folder, command=[program]) as daemon:
        assert fate(daemon.send(gtube())) == "tag"
    untrained = subprocess.run([program, "train"], capture_output=True, text=True, cwd=folder)
    assert "needs the train extra" in untrained.stderr


def test_the_demo_shows_every_outcome():
    table = postsift("demo")
    assert all(word in table for word in ("accepted", "tagged", "escalated", "rejected", "550"))


def test_help_loads_no_heavy_library():
    imported = run(sys.executable, "-X", "importtime", "-m", "postsift", "--help")
    assert "serve" in imported and not re.search(r"\| +(numpy|rich|dns|asyncio)$", imported, re.M)


def test_install_and_the_unit(folder):
    require(os.geteuid() == 0 and shutil.which("systemd-analyze"), "systemd and root")
    (folder / "etc/postsift").mkdir(parents=True)
    (folder / "etc/group").write_text("root:x:0:\npostfix:x:123:\n")
    (folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    printed = postsift("install", "--mta=postfix", f"--root={folder}")
    assert "smtpd_milters = unix:postsift/milter.sock\nmilter_default_action = accept" in printed
    assert "\npostsift:x:" in (folder / "etc/passwd").read_text()
    sockets = (folder / "var/spool/postfix/postsift").stat()
    assert (sockets.st_mode & 0o7777, sockets.st_gid) == (0o2750, 123)

    units = [*folder.glob("etc/systemd/system/*.service"), *ROOT.glob("systemd/*.service")]
    assert len(units) == 4
    assert "postsift" not in run("systemd-analyze", "verify", ROOT / "systemd/postsift-train.timer")
    for unit in units:
        assert "postsift" not in run("systemd-analyze", "verify", unit)
        run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)

    (folder / "etc/postsift/policy.toml").write_text('[actions]\non_error = "tempfail"')
    printed = postsift("install", "--mta=sendmail", f"--root={folder}")
    assert "S=unix:/run/postsift/milter.sock, F=T" in printed
