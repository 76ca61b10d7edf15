"""Mail as Dovecot itself stores it."""

import random
import shlex
import shutil
import subprocess

import pytest

from postsift.engine.errors import PostsiftError
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import read_message
from tests.rigs.common import PROGRAMS, require
from tests.rigs.mail import mail, random_text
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
