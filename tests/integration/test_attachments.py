"""Files that the real programs wrote, and the processes that open them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from postsift.engine.clock import Clock
from postsift.engine.mail.attachments import limits, sandbox
from postsift.engine.mail.message import read_body, read_head, read_message
from tests.rigs import files
from tests.rigs.common import megabytes, postsift, process_tree, require, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.files import PROGRAM, carrying
from tests.rigs.mail import mail

ZIPPED_PROGRAM = carrying({"a.zip": files.zipped({"a.exe": b"x"})})
HANG = carrying({"slow.pdf": files.endless_pdf()})


def run(command, folder):
    require(shutil.which(command.split()[0]), command.split()[0])
    subprocess.run(f"export LC_ALL=C.UTF-8; {command}", shell=True, cwd=folder, check=True)


def hazards(message):
    return {(hazard.danger, hazard.name) for hazard in message.hazards}


def launchers(pid=None):
    def is_launcher(pid):
        with open(f"/proc/{pid}/cmdline", "rb") as command:
            return b"attachments.launcher" in command.read()

    return [
        each
        for each in process_tree(pid or os.getpid())[1:]
        if is_alive(each) and is_launcher(each)
    ]


def is_alive(pid):
    return bool(megabytes(pid, "status", "VmRSS"))


@pytest.fixture
def papers(tmp_path):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/Prüfung.pdf").write_bytes(PROGRAM + bytes(100_000))
    (tmp_path / "papers/notes.txt").write_text("Some notes\n" * 1000)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "zip -r out.zip papers",
        "zip -r -fz - papers | cat > out.zip",
        "7z a out.zip papers",
        "7z a out.7z papers",
        "7z a -m0=PPMd out.7z papers",
        "7z a -m0=BZip2 -ms=off out.7z papers",
        "tar cf out.tar papers",
        "tar czf out.tgz --format=pax ./papers",
        "tar cjf out.tar.bz2 papers",
        "tar cJf out.tar.xz papers",
        "7z a a.7z papers && tar czf b.tgz a.7z && zip out.zip b.tgz",
        "genisoimage -J -R -input-charset utf-8 -o out.dat .",
        "genisoimage -J -input-charset utf-8 . | gzip > ../o && mv ../o out.gz",
    ],
)
def test_archives_from_the_real_programs(papers, command):
    run(command, papers)
    (archive,) = papers.glob("out.*")
    message = read_message(carrying({archive.name: archive.read_bytes()}))
    assert "papers/notes.txt" in [attachment.name for attachment in message.attachments]
    assert hazards(message) - {("disk-image", "out.dat"), ("disk-image", "out")} == {
        ("program", "papers/Prüfung.pdf")
    }
    assert ("disk-image" in dict(hazards(message))) == command.startswith("geniso")


@pytest.mark.parametrize(
    ("command", "shows_names"),
    [
        ("zip -r -P secret out.zip papers", True),
        ("7z a -psecret -mem=AES256 out.zip papers", True),
        ("7z a -psecret out.7z papers", True),
        ("7z a -psecret -mhe=on out.7z papers", False),
    ],
)
def test_encrypted_archives(papers, command, shows_names):
    run(command, papers)
    (archive,) = papers.glob("out.*")
    message = read_message(carrying({archive.name: archive.read_bytes()}))
    assert hazards(message) == {("encrypted", archive.name)}
    assert len(message.attachments) == (3 if shows_names else 1)


@pytest.mark.parametrize("options", ["", "-stream", "-stream -md sha512 -nocerts"])
def test_opaque_signed_mail_from_openssl(tmp_path, options):
    text = "You have won, see https://win.example.com/ now.\r\n" * 300
    (tmp_path / "inner").write_bytes(carrying({"a.zip": files.zipped({"a.exe": b"x"})}, text))
    run("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout key -out key.crt", tmp_path)
    sign = "openssl cms -sign -nodetach -binary -in inner -signer key.crt -inkey key -out signed"
    run(f"{sign} {options}", tmp_path)
    message = read_message((tmp_path / "signed").read_bytes())
    assert message.text.count("You have won") == 300 and hazards(message) == {("program", "a.exe")}
    assert {link.host for link in message.links} == {"win.example.com"}


def test_mail_without_files_to_open_starts_and_loads_nothing(tmp_path):
    pixel = files.file_part("pixel.png", files.blank_png(1), "image/png")
    (tmp_path / "1").write_bytes(files.multipart(mail(), pixel, files.file_part("a.txt", b"text")))
    code = (
        "import sys; from postsift.engine.mail.message import read_message;"
        "print(len(read_message(sys.stdin.buffer.read()).attachments), *sys.modules)"
    )
    with (tmp_path / "1").open() as raw:
        count, *loaded = subprocess.check_output([sys.executable, "-c", code], stdin=raw).split()
    assert count == b"2"
    assert not [m for m in loaded if m.endswith((b".sandbox", b".formats", b"PIL", b"subprocess"))]


@pytest.mark.parametrize("victim", [0, -1])
def test_a_process_that_something_else_kills_is_replaced_and_blames_nobody(victim):
    sandbox.forget_openers()
    wait_for(lambda: not launchers(), "the launcher to end")
    read_message(ZIPPED_PROGRAM)
    before = launchers()
    os.kill(before[victim], signal.SIGKILL)
    wait_for(lambda: not is_alive(before[victim]), "its end")
    assert hazards(read_message(HANG)) == {("bomb", "slow.pdf")}
    assert hazards(read_message(ZIPPED_PROGRAM)) == {("program", "a.exe")}
    wait_for(lambda: not is_alive(before[-1]), "the old opener to end")


def test_a_busy_machine_is_evidence_of_nothing(monkeypatch, caplog):
    read_message(ZIPPED_PROGRAM)
    stopped = launchers()[1:]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    monkeypatch.setattr(limits, "WAIT_SECONDS", 0.2)
    spurs = []
    message = read_body(read_head(ZIPPED_PROGRAM), Clock(1e12, lambda: spurs.append(1)))
    assert message.text == "Here it is." and not message.hazards and spurs
    assert "too busy" in caplog.text
    wait_for(lambda: not all(map(is_alive, stopped)), "the opener to be killed")
    sandbox.forget_openers()


def test_an_idle_opener_ends_and_then_its_launcher():
    package = "postsift.engine.mail.attachments"
    code = f"from {package} import launcher, limits; "
    code += "limits.IDLE_SECONDS = limits.LAUNCHER_IDLE_SECONDS = 1; launcher.main()"
    parent, to_parent = socket.socketpair()
    scan, to_scan = socket.socketpair()
    with parent, to_parent, scan, to_scan:
        socket.send_fds(parent, [b"+"], [to_scan.fileno()])
        subprocess.run([sys.executable, "-c", code], stdin=to_parent, check=True, timeout=60)
        assert json.loads(scan.recv(100))["signal"] == signal.SIGALRM


def test_the_unprivileged_daemon_reads_each_kind_of_picture(folder):
    policy = '[[rules]]\nname = "QR"\nlink_domain = "mfa.example.com"\npoints = 1\n'
    with Daemon(folder, policy) as daemon:
        for kind in ("PNG", "JPEG", "WEBP", "TIFF", "AVIF", "PDF"):
            code = files.saved(files.qr_code("https://mfa.example.com/"), kind)
            assert "QR" in daemon.logged(daemon.send(carrying({"a": code})))["reasons"], kind


def test_without_libarchive_the_rest_works_and_the_log_says_so(tmp_path):
    (tmp_path / "1.eml").write_bytes(carrying({"a.tgz": files.tarred({"b": b""})}))
    (tmp_path / "2.eml").write_bytes(ZIPPED_PROGRAM)
    command = [sys.executable, "-m", "postsift", "check", "--json", "--explain", tmp_path]
    environment = os.environ | {"LIBARCHIVE": "libmissing.so"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert [len(json.loads(line)["attachments"]) for line in result.stdout.splitlines()] == [1, 2]
    assert "cannot be opened: OSError: libmissing.so" in result.stderr


def test_check_opens_files_in_each_of_its_processes(tmp_path):
    for number in range(450):
        raw = carrying({"a.zip": files.zipped({f"{number}.txt": b"x"})})
        (tmp_path / f"{number:03}.eml").write_bytes(raw)
    lines = postsift("check", "--json", "--explain", tmp_path).splitlines()
    found = [json.loads(line)["attachments"][-1]["name"] for line in lines]
    assert found == [f"{number}.txt" for number in range(450)]


def test_the_daemon_scans_on_beside_hangs_and_leaves_no_orphan(folder):
    with Daemon(folder) as daemon:
        daemon.send(mail())
        assert not launchers(daemon.process.pid)
        (worker,) = daemon.workers()
        with ThreadPoolExecutor(6) as pool:
            outcomes = list(pool.map(daemon.send, [HANG, ZIPPED_PROGRAM, ZIPPED_PROGRAM] * 4))
        codes = [daemon.logged(outcome)["reasons"].split(",") for outcome in outcomes]
        assert ["EXECUTABLE" in each for each in codes] == [False, True, True] * 4
        assert ["ATTACHMENT_BOMB" in each for each in codes] == [True, False, False] * 4
        _, *openers = launchers(daemon.process.pid)
        assert openers
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, openers)), "the worker's openers to end")
        daemon.send(ZIPPED_PROGRAM)
        others = launchers(daemon.process.pid)
        daemon.process.kill()
        wait_for(lambda: not any(map(is_alive, others)), "the launcher and its openers to end")


def test_workers_share_one_launcher_which_is_replaced(folder):
    with Daemon(folder, workers=3) as daemon, ThreadPoolExecutor(6) as pool:
        for _ in range(2):
            outcomes = list(pool.map(daemon.send, [ZIPPED_PROGRAM] * 18))
            assert all("EXECUTABLE" in daemon.logged(each)["reasons"] for each in outcomes)
            launcher, *openers = launchers(daemon.process.pid)
            assert set(openers) <= set(process_tree(launcher))
            os.killpg(launcher, signal.SIGKILL)
