import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.rigs.common import POSTSIFT, ROOT, postsift, require, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.files import carrying, tarred
from tests.rigs.mail import PITCH, gtube, mail

RELEASED = "4ddc82b"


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
        for top in ("engine", "milter", "policies", "systemd", "postsift/web"):
            files = (path.relative_to(copy) for path in (copy / top).rglob("*") if path.is_file())
            assert {
                f"postsift/{path}".replace("postsift/" * 2, "postsift/") for path in files
            } <= shipped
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
        packed = carrying({"a.tar.gz": tarred({"a.exe": b"MZ"})})
        assert "EXECUTABLE" in daemon.logged(daemon.send(packed))["reasons"]
        run(program, "learn", "spam", f"--state={daemon.state}", input=mail(PITCH).decode())
        wait_for(lambda: fate(daemon.send(mail(PITCH))) == "tag", "the correction")
    # Each reader of attachments is loaded only when its kind arrives.
    readers = (path.stem for path in (ROOT / "engine/mail/attachments/formats").glob("[!_]*.py"))
    imports = (f"import postsift.engine.mail.attachments.formats.{name}" for name in readers)
    run(folder / "venv/bin/python", "-I", "-c", "\n".join(imports))
    untrained = subprocess.run([program, "train"], capture_output=True, text=True, cwd=folder)
    assert "needs the train extra" in untrained.stderr
    bare = subprocess.run([program, "web", "serve"], capture_output=True, text=True, cwd=folder)
    assert "needs the web extra" in bare.stderr
    assert f"{folder}/venv/bin/pip install 'postsift[web]'" in bare.stderr


def test_the_demo_shows_every_outcome():
    table = postsift("demo")
    assert all(word in table for word in ("accepted", "tagged", "escalated", "rejected", "550"))


def test_help_loads_no_heavy_library():
    imported = run(sys.executable, "-X", "importtime", "-m", "postsift", "--help")
    assert "serve" in imported
    assert not re.search(r"\| +(numpy|rich|dns|asyncio|sqlalchemy)$", imported, re.M)


def install(root, mta="postfix"):
    require(os.geteuid() == 0 and shutil.which("systemd-analyze"), "systemd and root")
    if not (root / "etc/passwd").exists():
        (root / "etc/postsift").mkdir(parents=True)
        (root / "etc/group").write_text("root:x:0:\npostfix:x:123:\n")
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    return run(*POSTSIFT, "install", f"--mta={mta}", f"--root={root}")


def test_install_and_the_unit(folder):
    printed = install(folder)
    assert "smtpd_milters = { unix:postsift/milter.sock, default_action=accept }" in printed
    assert "milter_default_action" not in printed
    assert "\npostsift:x:" in (folder / "etc/passwd").read_text()
    sockets = (folder / "var/spool/postfix/postsift").stat()
    assert (sockets.st_mode & 0o7777, sockets.st_gid) == (0o2750, 123)

    units = [*folder.glob("etc/systemd/system/*.service"), *ROOT.glob("systemd/*.service")]
    assert len(units) == 6
    assert "postsift" not in run("systemd-analyze", "verify", ROOT / "systemd/postsift-train.timer")
    for unit in units:
        assert "postsift" not in run("systemd-analyze", "verify", unit)
        run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)

    (folder / "etc/postsift/policy.toml").write_text('[actions]\non_error = "tempfail"')
    assert "S=unix:/run/postsift/milter.sock, F=T" in install(folder, "sendmail")
    assert "LISTEN=unix:/run/" in (folder / "etc/systemd/system/postsift.service").read_text()


def test_the_service_is_restarted_for_ever_but_not_at_once():
    unit, service = (ROOT / "systemd/postsift.service").read_text().split("[Service]")
    assert "\nStartLimitIntervalSec=0\n" in unit and re.search(r"\nRestartSec=[1-9]", service)


def test_install_keeps_what_the_admin_edited(folder):
    install(folder)
    unit, timer = (folder / f"etc/systemd/system/postsift{n}" for n in (".service", "-train.timer"))
    shipped = unit.read_text()
    unit.write_text(edited := shipped.replace("postsift serve", "postsift serve --workers=2"))
    timer.unlink()
    timer.symlink_to("masked")
    printed = install(folder)
    assert f"{unit} was edited, and is kept" in printed and f"{timer} was edited" in printed
    assert (unit.read_text(), timer.exists()) == (edited, False)
    assert unit.with_suffix(".service.new").read_text() == shipped
    unit.unlink()
    assert f"{unit} was edited" not in install(folder)
    assert not unit.with_suffix(".service.new").exists()


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("mta", ["postfix", "sendmail"])
def test_install_upgrades_the_files_of_0_1_0(folder, mta, is_edited):
    for name in ("etc", "released"):
        (folder / name).mkdir()
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True)
    require(archive.returncode == 0, "the project's history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder / "released", check=True)
    install(folder, mta)
    written = [path for kind in ("systemd/system", "*.d") for path in folder.glob(f"etc/{kind}/*")]
    current = {path: path.read_text() for path in written}
    (folder / "etc/postsift/policy.toml").unlink()  # the release writes its own
    run(*POSTSIFT, "install", f"--mta={mta}", f"--root={folder}", cwd=folder / "released")
    unit = folder / "etc/systemd/system/postsift.service"
    assert len(written) == 6 and "RestartSec" not in unit.read_text()
    if is_edited:
        current[unit] = unit.read_text().replace("16384", "32768")
        unit.write_text(current[unit])
    assert ("was edited" in install(folder, mta)) == is_edited
    assert {path: path.read_text() for path in written} == current
