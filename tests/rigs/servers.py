"""PostgreSQL and Exim, from Debian's packages."""

import os
import shutil
import signal
import subprocess
from itertools import count

import psycopg

from tests.rigs.common import PROGRAMS, free_port, is_listening, require, wait_for
from tests.rigs.daemon import AS_NOBODY

PASSWORD = "s3cret-Pw"


class Postgres:
    def __init__(self, folder, *options):
        self.options = options
        found = require(
            os.geteuid() == 0 and sorted(PROGRAMS.glob("usr/lib/postgresql/*/bin")),
            "PostgreSQL and root",
        )
        self.programs, self.data, self.port = found[-1], folder / "postgres", free_port()
        self.names = (f"site{number}" for number in count())
        self.data.mkdir()
        shutil.chown(self.data, 65534)
        (folder / "password").write_text(PASSWORD)
        setup = [
            "-Upostsift",
            "-Ascram-sha-256",
            f"--pwfile={folder}/password",
            "-EUTF8",
            "--no-sync",
        ]
        command = [*AS_NOBODY, self.programs / "initdb", *setup, "--locale=C.UTF-8", self.data]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        options = ["-D", self.data, "-h127.0.0.1", f"-p{self.port}", "-k", "", *self.options]
        self.process = subprocess.Popen(
            [*AS_NOBODY, self.programs / "postgres", *options], stderr=subprocess.DEVNULL
        )
        wait_for(self._answers, "PostgreSQL")

    def stop(self):
        """As if it crashed."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(30)

    def url(self, name):
        return f"postgresql://postsift:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := next(self.names))}")
        return self.url(name)

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


class PgBouncer:
    """In transaction mode, handing out its server connections in turn."""

    def __init__(self, folder, postgres):
        program = PROGRAMS / "usr/sbin/pgbouncer"
        require(program.exists(), "pgbouncer")
        self.port, self.behind = free_port(), postgres.port
        (folder / "users").write_text(f'"postsift" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(f"""[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users
pool_mode = transaction
server_round_robin = 1
""")
        command = [*AS_NOBODY, program, folder / "pgbouncer.ini"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "pgbouncer")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(30)

    def url(self, direct):
        return direct.replace(f":{self.behind}/", f":{self.port}/")


def as_installed(folder, script):
    """A command that sees the unpacked programs in /usr, and the users that they expect."""
    require(
        os.geteuid() == 0 and (PROGRAMS / "usr/sbin/dovecot").exists(), "Dovecot, Exim and root"
    )
    (folder / "passwd").write_text(
        "root:x:0:0::/:\nDebian-exim:x:9:9::/:\ndovecot:x:10:10::/:\ndovenull:x:11:11::/:\n"
    )
    (folder / "group").write_text("root:x:0:\nDebian-exim:x:9:\ndovecot:x:10:\ndovenull:x:11:\n")
    mounts = [f"mount --bind {folder}/{name} /etc/{name}" for name in ("passwd", "group")]
    mounts.append(f"mount -t overlay -o lowerdir={PROGRAMS}/usr:/usr overlay /usr")
    return ["unshare", "-m", "sh", "-c", " && ".join([*mounts, f"exec {script}"])]


def exim_says(folder, spamd_port, raw):
    """Exim's reply to a message, in its test mode, which delivers nothing."""
    (folder / "exim.conf").write_text(f"""
primary_hostname = mx.example.org
keep_environment =
spool_directory = {folder}/exim
log_file_path = {folder}/exim/%s.log
spamd_address = 127.0.0.1 {spamd_port}
acl_smtp_rcpt = accept
acl_smtp_data = data
begin acl
data:
  deny spam = nobody
       message = spam with $spam_score points
  accept
""")
    (folder / "exim").mkdir(exist_ok=True)
    shutil.chown(folder / "exim", 9)
    talk = (
        b"HELO a.test\r\nMAIL FROM:<a@a.test>\r\nRCPT TO:<b@example.org>\r\nDATA\r\n%b.\r\nQUIT\r\n"
    )
    command = as_installed(folder, f"exim4 -C {folder}/exim.conf -bh 127.0.0.1")
    result = subprocess.run(command, input=talk % raw, capture_output=True)
    return result.stdout.decode() + result.stderr.decode()
