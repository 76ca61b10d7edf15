"""Postfix, Sendmail and the harness behind one interface. None of them can send mail out."""

import ctypes
import os
import shutil
import signal
import smtplib
import subprocess
from concurrent.futures import ThreadPoolExecutor

from postsift.doctor.mta import postfix_lines, sendmail_lines
from tests.rigs.common import POSTSIFT, PROGRAMS, free_port, is_listening, require, wait_for

NOBODY = 65534


class Mta:
    """Delivers each message to one file in `mailbox`."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGTERM)
        self.process.wait(30)

    def smtp(self):
        return smtplib.SMTP("127.0.0.1", self.port, "mail.sender.test", timeout=60)

    def inside(self, job):
        """Runs the job, and any process that it starts, where the MTA's port can be reached."""
        return job()

    def delivered(self, count):
        """Takes the next `count` messages out of the mailbox."""
        wait_for(lambda: len(list(self.mailbox.glob("*"))) >= count, f"{count} deliveries")
        files = sorted(self.mailbox.iterdir())
        messages = [file.read_bytes() for file in files]
        for file in files:
            file.unlink()
        assert len(messages) == count
        return messages


class Harness(Mta):
    def __init__(self, folder, milter, port=None):
        self.port, self.mailbox = port or free_port(), folder / "Maildir/new"
        command = [*POSTSIFT, "harness", f"--listen=127.0.0.1:{self.port}", f"--milter={milter}"]
        self.process = subprocess.Popen(
            [*command, f"--maildir={folder}/Maildir"], start_new_session=True
        )
        wait_for(lambda: is_listening(self.port), "the harness")

    def held(self):
        return list(self.mailbox.parent.glob(".Quarantine/new/*"))


class Postfix(Mta):
    """Debian's build, chrooted as Debian runs it. It has no SMTP client, and no DNS."""

    USER, GROUP = "daemon", "daemon"
    LIBRARIES = PROGRAMS / "usr/lib/postfix"

    @classmethod
    def socket_in(cls, folder):
        """A socket folder made as systemd/tmpfiles-postfix.conf makes it."""
        require(os.geteuid() == 0 and cls.LIBRARIES.exists(), "Postfix and root")
        sockets = folder / "queue/postsift"
        sockets.mkdir(parents=True)
        shutil.chown(sockets, NOBODY, cls.GROUP)
        sockets.chmod(0o2750)
        return f"unix:{sockets}/milter.sock"

    def __init__(self, folder, milter, on_error="accept", settings="", port=0):
        self.port, self.config, self.queue = (
            port or free_port(),
            folder / "postfix",
            folder / "queue",
        )
        self.mailbox, self.log = folder / "mail/box/new", folder / "postfix.log"
        queues = "active bounce corrupt defer deferred flush hold incoming maildrop private public"
        for path in [folder / "data", *(self.queue / name for name in queues.split())]:
            path.mkdir(parents=True)
            shutil.chown(path, self.USER)
        for path in (self.config, self.queue / "pid", folder / "mail"):
            path.mkdir()
        shutil.chown(folder / "mail", NOBODY)
        (self.config / "main.cf").write_text(f"""
compatibility_level = 3.6
queue_directory = {self.queue}
data_directory = {folder}/data
meta_directory = {self.config}
daemon_directory = {self.LIBRARIES}/sbin
import_environment = MAIL_CONFIG LD_LIBRARY_PATH
mail_owner = {self.USER}
setgid_group = mail
maillog_file = {self.log}
maillog_file_prefixes = {folder}
myhostname = mx.example.org
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
mydestination =
alias_maps =
alias_database =
local_header_rewrite_clients =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
default_transport = error
relay_transport = error
local_transport = error
virtual_mailbox_domains = example.org
virtual_mailbox_base = {folder}/mail
virtual_mailbox_maps = static:box/
virtual_uid_maps = static:{NOBODY}
virtual_gid_maps = static:{NOBODY}
smtpd_authorized_xclient_hosts = 127.0.0.1
smtpd_error_sleep_time = 0
in_flow_delay = 0
{postfix_lines(milter, on_error, self.queue)}
{settings}
""")
        (self.config / "master.cf").write_text(f"""
127.0.0.1:{self.port} inet n - y - - smtpd
cleanup unix n - y - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
virtual unix - n n - - virtual
anvil unix - - n - 1 anvil
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
""")
        for file in self.config.iterdir():  # Postfix waits for a fresh file to settle
            os.utime(file, (0, 0))
        self.environment = {
            "LD_LIBRARY_PATH": str(self.LIBRARIES),
            "PATH": f"{PROGRAMS}/usr/sbin:{os.environ['PATH']}",
        }
        self.start()

    def start(self):
        master = [self.LIBRARIES / "sbin/master", "-c", self.config, "-d"]
        self.process = subprocess.Popen(master, env=self.environment, start_new_session=True)
        wait_for(lambda: is_listening(self.port), "Postfix")

    def restart(self):
        self.__exit__()
        wait_for(lambda: not is_listening(self.port), "Postfix to end")
        self.start()

    def smtp_from(self, ip, login=None):
        smtp = self.smtp()
        smtp.ehlo()
        assert smtp.docmd("XCLIENT", f"ADDR={ip}" + (f" LOGIN={login}" if login else ""))[0] == 220
        smtp.ehlo()
        return smtp

    def held(self):
        return [path for path in (self.queue / "hold").rglob("*") if path.is_file()]


def _with_passwords(folder, logins):
    """Commands that lay Cyrus SASL's database over /etc, in a namespace of their own."""
    program = PROGRAMS / "usr/sbin/saslpasswd2"
    require(program.exists(), "saslpasswd2")
    (folder / "etc").mkdir()
    for login in logins:
        options = ["-cp", "-f", folder / "etc/sasldb2", "-u", "mx.example.org", login]
        subprocess.run([program, *options], input=login.encode(), check=True)
    (folder / "etc/sasldb2").chmod(0o600)
    return f"mount -t overlay -o lowerdir={folder}/etc:/etc overlay /etc && "


class Sendmail(Mta):
    """Debian's build, in a network namespace that has only loopback."""

    def __init__(self, folder, milter, on_error="accept", logins=()):
        """Each of `logins` can pass SMTP AUTH, with its name for a password."""
        source = PROGRAMS / "usr/libexec/sendmail/sendmail"
        require(os.geteuid() == 0 and source.exists(), "Sendmail and root")
        self.port, self.mailbox, self.queue = 2525, folder / "box", folder / "mqueue"
        self.config = folder / "sendmail.cf"
        program = shutil.copyfile(source, folder / "sendmail")
        program.chmod(0o755)
        self.queue.mkdir(0o700)
        for path in (self.mailbox, folder / "drafts"):
            path.mkdir()
            shutil.chown(path, NOBODY)
        deliver = folder / "deliver"
        deliver.write_text(
            f"#!/bin/sh\n(printf 'Delivered-To: %s\\n' \"$@\"; cat) >{folder}/drafts/$$ &&\n"
            f"mv {folder}/drafts/$$ {self.mailbox}\n"
        )
        deliver.chmod(0o755)
        macros = PROGRAMS / "usr/share/sendmail/cf"
        mc = f"""include(`{macros}/m4/cf.m4')dnl
OSTYPE(`linux')dnl
define(`confDOMAIN_NAME', `mx.example.org')dnl
define(`QUEUE_DIR', `{self.queue}')dnl
define(`confPID_FILE', `{folder}/sendmail.pid')dnl
define(`ALIAS_FILE', `')undefine(`STATUS_FILE')dnl
define(`confDEF_USER_ID', `{NOBODY}:{NOBODY}')dnl
define(`confTO_IDENT', `0')define(`confDONT_PROBE_INTERFACES', `True')dnl
define(`confQUEUE_LA', `1000')define(`confREFUSE_LA', `1000')dnl
define(`confDONT_BLAME_SENDMAIL', `TrustStickyBit')dnl
define(`SMART_HOST', `file:nowhere')dnl
define(`confAUTH_MECHANISMS', `PLAIN')dnl
FEATURE(`nocanonify')FEATURE(`accept_unresolvable_domains')dnl
FEATURE(`no_default_msa')FEATURE(`promiscuous_relay')dnl
DAEMON_OPTIONS(`Family=inet, Addr=127.0.0.1, Port={self.port}')dnl
{sendmail_lines(milter, on_error)}
MAILER(`local')dnl
MAILER_DEFINITIONS
Mfile, P={deliver}, F=DFMmn8, A=deliver $u
"""
        made = subprocess.run(
            ["m4", f"-D_CF_DIR_={macros}/"], input=mc.encode(), capture_output=True
        )
        self.config.write_bytes(made.stdout)
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        passwords = _with_passwords(folder, logins) if logins else ""
        script = (
            f"ip link set lo up && hostname mx.example.org && {passwords}"
            f"mount --bind {folder}/nsswitch.conf /etc/nsswitch.conf && "
            f"exec {program} -C {self.config} -bD"
        )
        self.process = subprocess.Popen(
            ["unshare", "-num", "sh", "-c", script], start_new_session=True
        )
        wait_for(lambda: (folder / "sendmail.pid").exists() or self.process.poll(), "Sendmail")
        wait_for(lambda: self.inside(lambda: is_listening(self.port)), "Sendmail's port")

    def inside(self, job):
        def enter_and_run():
            with open(f"/proc/{self.process.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return job()

        # Only the thread moves, and its sockets stay in the namespace.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_run).result()

    def smtp(self):
        return self.inside(super().smtp)

    def smtp_from(self, ip):
        """The address is put on the namespace's own loopback."""

        def connect():
            subprocess.run(["ip", "address", "replace", ip, "dev", "lo"], check=True)
            return smtplib.SMTP("127.0.0.1", self.port, "mail.sender.test", 60, (ip, 0))

        return self.inside(connect)

    def held(self):
        return list(self.queue.glob("hf*"))
