"""The package's parts. scripts/test-deb tries the whole under systemd."""

import gzip
import re
import sys

import pytest
from click.testing import CliRunner

from postsift.cli import postsift
from postsift.engine import installation
from postsift.units import system_files
from tests.packaging.test_installation import run
from tests.rigs.common import ROOT


def commands(group, path="postsift"):
    for name, command in getattr(group, "commands", {}).items():
        yield f"{path} {name}", command
        yield from commands(command, f"{path} {name}")


def test_the_units_the_man_page_and_the_completion(folder):
    run(sys.executable, ROOT / "deb/generate.py", folder)
    page = gzip.decompress((folder / "usr/share/man/man8/postsift.8.gz").read_bytes()).decode()
    sections = dict(re.findall(r'\.SS "\\&(.*?) \[.*?\n(.*?)(?=\n\.S[SH])', page, re.DOTALL))
    for name, command in commands(postsift):
        options = {p.opts[0] for p in command.params if p.expose_value and p.opts[0][0] == "-"}
        assert options <= set(re.findall(r"--[\w-]+", sections[name].replace("\\-", "-"))), name
    unit = (folder / "usr/lib/systemd/system/postsift.service").read_text()
    assert "\nExecStart=/usr/bin/postsift serve\n" in unit and "\nExecStartPre=+" in unit
    assert "POSTSIFT_LISTEN" not in unit and "postsift install" not in unit
    run("bash", "-n", folder / "usr/share/bash-completion/completions/postsift")


@pytest.mark.parametrize("is_edited", [False, True])
def test_the_package_takes_over_from_pip_unless_a_unit_was_edited(folder, monkeypatch, is_edited):
    monkeypatch.setattr(installation, "is_debian_package", lambda: True)
    run(sys.executable, ROOT / "deb/generate.py", folder)
    earlier = {folder / name: text for name, text in system_files("unix:/a", True).items()}
    earlier[unit := folder / "etc/systemd/system/postsift.service"] += "# mine\n" * is_edited
    for path, text in earlier.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (link := unit.parent / "multi-user.target.wants" / unit.name).parent.mkdir()
    link.symlink_to(unit)
    printed = CliRunner().invoke(postsift, ["install", f"--root={folder}", "--mta=postfix"]).output
    assert "smtpd_milters" in printed and (f"{unit} was edited" in printed) == is_edited
    assert {path.exists() for path in earlier} == {is_edited}
    assert str(link.readlink()) == (
        str(unit) if is_edited else f"/usr/lib/systemd/system/{unit.name}"
    )
    assert "postsift-train" in installation.how_to_add("train")
