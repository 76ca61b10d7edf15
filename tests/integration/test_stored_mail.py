"""Mail as Dovecot itself stores it, and as users forward it."""

import json
import random
import shlex
import shutil
import subprocess

import pytest

from postsift.engine.errors import PostsiftError
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import read_message
from tests.rigs.common import PROGRAMS, ROOT, postsift, require
from tests.rigs.mail import PITCH, enclosed, forwarded, mail, random_text
from tests.rigs.servers import as_installed

# Long enough for several blocks of LZ4.
LONG = mail("".join(random_text(random.Random(n), False) for n in range(2000))).replace(b"\r", b"")


def doveadm(folder, settings, arguments, stdin=b""):
    require(list(PROGRAMS.parent.glob("debs/dovecot-core_*2.3.*")), "Dovecot 2.3")
    (folder / "home").mkdir(exist_ok=True)
    shutil.chown(folder / "home", 65534)
    common = f"base_dir = {folder}/run\nssl = no\nstats_writer_socket_path =\n"
    (folder / "dovecot.conf").write_text(f"{common}mail_uid = 65534\nmail_gid = 65534\n{settings}")
    script = f"env USER=pat HOME={folder}/home doveadm -c {folder}/dovecot.conf {arguments}"
    subprocess.run(as_installed(folder, script), input=stdin, check=True)


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_a_compressed_maildir(folder, method):
    settings = (
        f"mail_location = maildir:~/m\nmail_plugins = zlib\nplugin {{\nzlib_save = {method}\n}}\n"
    )
    doveadm(folder, settings, "save", LONG)
    (file,) = (folder / "home/m/new").iterdir()
    assert file.stat().st_size < len(LONG) * 0.7
    assert [stored.raw for stored in read_paths([folder / "home"], to_learn=True)] == [LONG]


@pytest.mark.parametrize("kind", ["sdbox", "mdbox"])
def test_dbox_is_refused_with_a_command_that_converts_it(folder, kind):
    settings = f"mail_location = {kind}:~/d\n"
    doveadm(folder, settings, "save", LONG)
    with pytest.raises(PostsiftError, match="is a Dovecot dbox file") as refusal:
        list(read_paths([folder / "home"]))
    _, verb, _, _, place = shlex.split(str(refusal.value).split("`")[1])
    doveadm(folder, settings, f"{verb} {place.replace('/tmp', f'{folder}/home')}")
    (copy,) = read_paths([folder / "home/export"])
    assert read_message(copy.raw).text == read_message(LONG).text


def test_learn_attached_learns_the_message_and_not_the_report(tmp_path):
    site, report = f"--state={tmp_path}", forwarded(enclosed(mail(PITCH)))
    assert "Learnt 1 as spam" in postsift("learn", "spam", site, "--attached", stdin=report)
    assert "Forgot 0" in postsift("learn", "forget", site, stdin=report)
    assert "Forgot 1" in postsift("learn", "forget", site, stdin=mail(PITCH))
    refusal = postsift("learn", "spam", site, "--attached", stdin=mail(), status=1)
    assert "has no attached message" in refusal


def test_reported_spam_is_then_tagged(tmp_path):
    site, cases = f"--state={tmp_path}", ROOT / "tests/cases/files"
    postsift("learn", "spam", site, "--attached", cases / "learn-reported-spam.eml")
    (verdict,) = map(
        json.loads, postsift("check", "--json", site, cases / "originals").splitlines()
    )
    assert (verdict["action"], verdict["stage"]) == ("tag", "feedback")


def test_learn_refuses_what_is_not_mail(tmp_path):
    site = f"--state={tmp_path}"
    assert "is not mail" in postsift("learn", "ham", site, stdin=b"%PDF-1.7\n", status=1)
    assert postsift("history", "--corrections", "--json", site) == ""
