"""What an admin does with the package. scripts/test-deb runs it in a container, over two boots."""

import email
import io
import json
import os
import random
import re
import shutil
import smtplib
import socket
import subprocess
import sys
import tarfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from email.message import EmailMessage
from itertools import count
from pathlib import Path

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
POLICY, STATE = Path("/etc/postsift/policy.toml"), Path("/var/lib/postsift")
INBOX = Path("/var/mail/box/new")
UNITS = "postsift postsift-train.timer"
APT = "DEBIAN_FRONTEND=noninteractive apt-get -y -q"
NO_DNS = "[dns]\nenabled = false\n"
HOLD = '[[rules]]\nname = "HOLD"\nsubject = "hold me"\naction = "quarantine"\n'
serial = count(int(time.time()) * 1000)


def sh(command, may_fail=False, input=None):
    done = subprocess.run(command, shell=True, text=True, capture_output=True, input=input)
    assert may_fail or not done.returncode, f"{command}\n{done.stdout}{done.stderr}"
    return (done.stdout + done.stderr).strip()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return result


def passed(what):
    print(f"ok  {what}")


def message(text="Shall we meet on Tuesday?", subject="Tuesday", file=None):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "a@sender.test", "pat@example.org", subject
    mail["Message-ID"] = f"<{next(serial)}@sender.test>"
    mail.set_content(text)
    if file:
        mail.add_attachment(file, "application", "gzip", filename="a.tar.gz")
    return mail


def send(mail, sender=None, client="127.0.0.9"):
    with smtplib.SMTP("127.0.0.1", 25, "mail.sender.test", 90, (client, 0)) as smtp:
        smtp.send_message(mail, sender)
    return mail["Message-ID"]


def inbox():
    return [email.message_from_bytes(path.read_bytes()) for path in INBOX.glob("*")]


def arrived(name):
    return wait_for(lambda: next((m for m in inbox() if m["Message-ID"] == name), None))


def filters():
    assert arrived(send(message(GTUBE)))["X-Spam-Flag"] == "YES"
    assert arrived(send(message()))["X-Spam-Status"].startswith("No")


def journal(unit="postsift"):
    return sh(f"journalctl -o cat -u {unit}")


def shown(name, unit="postsift"):
    return sh(f"systemctl show --value -p {name} {unit}")


def page(url):
    with suppress(OSError):
        return urllib.request.urlopen(url, timeout=10).read().decode()


def postfix_settings():
    return sh("find /etc/postfix -type f | sort | xargs sha256sum")


@contextmanager
def mail_flowing(what):
    """Every message must be taken at once, and arrive once."""
    sent, faults, stop = {}, [], threading.Event()

    def keep_sending():
        while not stop.wait(0.1):
            try:
                started, name = time.monotonic(), send(message())
                sent[name] = started, time.monotonic() - started
            except OSError as error:
                faults.append(error)

    (thread := threading.Thread(target=keep_sending, daemon=True)).start()
    time.sleep(1)
    yield
    time.sleep(1)
    stop.set()
    thread.join()
    assert sent and not faults, faults
    wait_for(lambda: "is empty" in sh("postqueue -p"))
    theirs = [mail for mail in inbox() if mail["Message-ID"] in sent]
    assert sorted(mail["Message-ID"] for mail in theirs) == sorted(sent)
    gap = [sent[mail["Message-ID"]][0] for mail in theirs if not mail["X-Spam-Status"]]
    passed(
        f"{what}: {len(sent)} messages arrived once, the slowest in "
        f"{max(took for _, took in sent.values()):.1f} s; {len(gap)} unscanned, "
        f"within {max(gap, default=0) - min(gap, default=0):.1f} s"
    )


def set_up_postfix():
    sh("install -d -o nobody /var/mail/box")
    sh(
        "postconf myhostname=mx.example.org mydestination= mynetworks= inet_protocols=ipv4 "
        "default_transport=error relay_transport=error smtpd_peername_lookup=no "
        "virtual_mailbox_domains=example.org virtual_mailbox_base=/var/mail "
        "virtual_mailbox_maps=static:box/ virtual_uid_maps=static:65534 "
        "virtual_gid_maps=static:65534 myorigin=example.org"
    )
    sh("postconf -MX smtp/unix relay/unix && systemctl restart postfix@-")


def install():
    assert not any(map(shutil.which, ("cc", "gcc", "pip", "pip3")))
    before = postfix_settings()
    printed = sh(f"{APT} install /trial/postsift.deb")
    assert postfix_settings() == before and "warning" not in printed, printed
    assert sh(f"systemctl is-active {UNITS}").split() == ["active"] * 2
    assert shown("ActiveState", "postsift-web") == "inactive"
    POLICY.write_text(NO_DNS)
    sh(f"postconf '{re.search('smtpd_milters = .*', printed)[0]}' && postfix reload")
    print(sh("postsift doctor"))
    filters()
    passed("installs without a compiler or pip, leaves Postfix alone, and filters")


def read_the_manual():
    assert "postsift quarantine release" in sh("man --warnings postsift 2>&1")
    assert not sh("man --warnings postsift 2>&1 >/dev/null")
    completion = (
        ". /usr/share/bash-completion/completions/postsift; COMP_WORDS=(postsift quarantine rel); "
        "COMP_CWORD=2; _postsift_completion postsift; echo ${COMPREPLY[@]}"
    )
    assert sh("bash", input=completion) == "release"
    passed("man page and completion")


def open_attachments():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add("/usr/bin/true", "invoice.exe")
    assert "EXECUTABLE" in arrived(send(message(file=packed.getvalue())))["X-Spam-Status"]
    passed("a program inside an archive is found")


def reload():
    daemon = shown("MainPID")
    with mail_flowing("reload"):
        POLICY.write_text(f'{NO_DNS}[origin]\nblock = ["blocked.test"]\n{HOLD}')
        sh("systemctl reload postsift")
    assert shown("MainPID") == daemon


def hold():
    name = send(message(subject="hold me"))
    (line,) = sh("postsift quarantine list --json").splitlines()
    assert name not in [mail["Message-ID"] for mail in inbox()]
    return name, json.loads(line)["id"]


def release(name, held):
    sh(f"postsift quarantine release {held}")
    arrived(name)
    passed("held mail is released")


def watch():
    Path("/etc/postsift/environment").write_text("POSTSIFT_METRICS=127.0.0.1:9893\n")
    POLICY.write_text(POLICY.read_text() + '[summary]\nto = "admin@example.org"\n')
    sh("systemctl restart postsift")
    assert 'postsift_quarantine_copies{state="held"} 1.0' in page("http://127.0.0.1:9893/metrics")
    wait_for(lambda: [mail for mail in inbox() if mail["To"] == "admin@example.org"])
    # The jail of the manual, with a ban that does nothing.
    manual = Path("/usr/share/doc/postsift/docs/monitoring.md").read_text()
    jail = re.search(r"```ini\n(.*?)```", manual, re.DOTALL)[1]
    Path("/etc/fail2ban/jail.d/postsift.local").write_text(
        f"{jail}action = dummy\n[sshd]\nenabled = false\n"
    )
    sh("systemctl restart fail2ban")
    wait_for(lambda: "Banned" in sh("fail2ban-client status postsift", may_fail=True))
    for _ in range(10):
        with suppress(smtplib.SMTPRecipientsRefused):
            send(message(), "a@blocked.test", client="127.0.0.66")
    wait_for(lambda: "127.0.0.66" in sh("fail2ban-client status postsift"))
    sh("systemctl disable --now fail2ban")
    passed("metrics, the weekly summary, and a ban by fail2ban from the journal")


def open_the_console():
    sh("postsift web user add alex", input="a long trial password\n")
    sh("systemctl enable --now postsift-web")
    assert "password" in wait_for(lambda: page("http://127.0.0.1:8725/login"))
    token = re.search(r"\S{30,}", sh("postsift web token"))[0]
    request = urllib.request.Request(
        "http://127.0.0.1:8725/api/history", headers={"Authorization": f"Bearer {token}"}
    )
    assert "a@sender.test" in page(request)
    passed("the console's unit")


def train():
    assert shown("NextElapseUSecRealtime", "postsift-train.timer")
    sh("systemctl start postsift-train")
    assert "install the package postsift-train" in journal("postsift-train")
    passed("the nightly job, without the libraries")


def train_with_the_libraries():
    sh("dpkg -i /trial/train.deb")
    words, choices = random.Random(1), {"ham": "agenda minutes", "spam": "casino jackpot"}
    for label, own in choices.items():
        (folder := Path("/tmp", label)).mkdir()
        for number in range(60):
            text = " ".join(f"{words.choice(own.split())}{words.randrange(99)}" for _ in range(80))
            (folder / f"{number}.eml").write_bytes(bytes(message(text, own)))
        sh(f"postsift learn {label} {folder}")
    sh("systemctl start postsift-train")
    assert "learnt from" in journal("postsift-train"), journal("postsift-train")
    filters()
    passed("the nightly job trains a model, with postsift-train")


def upgrade():
    before, daemon, console = postfix_settings(), shown("MainPID"), shown("MainPID", "postsift-web")
    policy = POLICY.read_text()
    with mail_flowing("upgrade of the package"):
        sh(f"{APT} install /trial/next.deb")
    assert shown("MainPID") not in (daemon, "0")
    assert shown("MainPID", "postsift-web") not in (console, "0")
    assert (postfix_settings(), POLICY.read_text()) == (before, policy)
    filters()

    daemon = shown("MainPID")
    POLICY.write_text("[actions]\ntag = 'high'\n")
    assert "was not restarted" in sh("dpkg-reconfigure postsift") and shown("MainPID") == daemon
    POLICY.write_text(policy)
    passed("a bad policy keeps the running daemon")


def survive_a_kill():
    daemon = shown("MainPID")
    with mail_flowing("SIGKILL"):
        sh(f"kill -9 {daemon}")
        wait_for(lambda: shown("MainPID") not in (daemon, "0") and shown("SubState") == "running")
    filters()


def remove():
    before, policy = postfix_settings(), POLICY.read_text()
    with mail_flowing("remove"):
        assert "main.cf still names postsift" in sh(f"{APT} remove postsift")
    assert not Path("/usr/lib/postsift").exists() and shown("ActiveState") == "inactive"
    assert (postfix_settings(), POLICY.read_text()) == (before, policy)
    sh(f"{APT} install /trial/postsift.deb")
    assert sh(f"systemctl is-active {UNITS} postsift-web").split() == ["active"] * 3
    filters()


def purge():
    before = postfix_settings()
    sh(f"rm -f /etc/fail2ban/jail.d/postsift.local && {APT} purge postsift")
    left = sh(
        "find /etc /usr /var/lib /var/spool /run -xdev -iname '*postsift*' ! -path '/run/systemd/*'"
    )
    assert not left and postfix_settings() == before, left
    passed("purge leaves nothing")


def come_before_postfix():
    sh("mv /usr/sbin/postconf /trial")
    sh(f"{APT} install /trial/postsift.deb")
    assert Path("/run/postsift/milter.sock").is_socket()
    POLICY.write_text(NO_DNS)
    sh("mv /trial/postconf /usr/sbin && dpkg-trigger --by-package postfix /usr/sbin/postconf")
    sh("dpkg --triggers-only --pending")
    filters()
    passed("without Postfix it listens in /run, and moves into the chroot when Postfix comes")


def upgrade_from_0_1_0():
    """The commands of its guide. pip takes wheels that were built outside."""
    os.environ |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/trial/released/wheels"}
    sh("systemctl set-environment ORT_DISABLE_TELEMETRY=1")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sh("/usr/bin/python3 -m venv /opt/postsift")
    sh("cd /trial/released/source && /opt/postsift/bin/pip install .")
    sh("ln -sf /opt/postsift/bin/postsift /usr/local/bin/postsift && postsift install")
    policy = POLICY.read_text().replace("enabled = true", "enabled = false")
    POLICY.write_text(policy := policy if "[dns]" in policy else policy + NO_DNS)
    sh(f"systemctl daemon-reload && systemctl enable --now {UNITS}")
    sh("postconf smtpd_milters=unix:postsift/milter.sock milter_default_action=accept")
    sh("postfix reload")
    filters()
    lesson = message("Our ferret grooming salon has opened on Mill Lane. " * 9, "Ferrets")
    sh("postsift learn spam", input=str(lesson))

    unit = Path("/etc/systemd/system/postsift.service")
    unit.write_text(unit.read_text() + "# mine\n")
    assert "the earlier install goes on running" in sh(f"{APT} install /trial/postsift.deb")
    assert "/opt/postsift" in shown("ExecStart")
    filters()
    unit.write_text(unit.read_text().removesuffix("# mine\n"))
    sh(f"{APT} remove postsift && systemctl start {UNITS}")
    passed("an edited unit of 0.1.0 is kept")

    with mail_flowing("upgrade from 0.1.0"):
        printed = sh(f"{APT} install /trial/postsift.deb")
        sh("rm -r /opt/postsift /usr/local/bin/postsift")
    assert "hides the package's command" in printed and "/usr/bin/postsift" in shown("ExecStart")
    assert sh(f"systemctl is-enabled {UNITS}").split() == ["enabled"] * 2
    assert not sh("find /etc/systemd -xtype l -name 'postsift*'") and POLICY.read_text() == policy
    assert "tag" in sh("postsift history --action tag --since yesterday")
    assert arrived(send(lesson))["X-Spam-Flag"] == "YES"
    sh("postsift doctor")
    filters()
    passed("the history, the correction and the policy of 0.1.0 carry over")


def check_the_log():
    log = "\n".join(map(journal, ("postsift", "postsift-web", "postsift-train")))
    assert "Traceback" not in log and "action=accept score=0 stage=error" not in log
    strangers = sh(f"find {STATE} ! -user postsift")
    assert not strangers, strangers
    print(*{line for line in log.split("\n") if re.match("warning|error", line)}, sep="\n")


def first_boot():
    set_up_postfix()
    install()
    read_the_manual()
    open_attachments()
    reload()
    held = hold()
    watch()
    open_the_console()
    train()
    upgrade()
    survive_a_kill()
    remove()
    release(*held)
    check_the_log()


def second_boot():
    assert sh(f"systemctl is-active {UNITS} postsift-web").split() == ["active"] * 3
    filters()
    passed("all comes back after a reboot")
    purge()
    come_before_postfix()
    purge()
    upgrade_from_0_1_0()
    if os.path.exists("/trial/train.deb"):
        train_with_the_libraries()
    check_the_log()


if __name__ == "__main__":
    if not os.path.exists("/trial/postsift.deb") or [name for _, name in socket.if_nameindex()] != [
        "lo"
    ]:
        sys.exit("This is for the container of scripts/test-deb.")
    starting = "systemctl is-system-running"
    wait_for(lambda: sh(starting, may_fail=True) in ("running", "degraded"), 180)
    try:
        {"first": first_boot, "second": second_boot}[sys.argv[1]]()
    except BaseException:
        print(sh("journalctl -n 40 -u 'postsift*'"))
        raise
