import os
import shutil
import signal
import subprocess

import psycopg
import pytest

from postsift.doctor.mta import postfix_lines
from postsift.doctor.service import check_database
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from postsift.sockets import Address
from tests.rigs.common import NO_DNS, POSTSIFT, free_port, postsift, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.dns import Dns
from tests.rigs.mail import mail
from tests.rigs.mtas import NOBODY, Postfix, Sendmail
from tests.rigs.servers import PASSWORD


def test_doctor_on_postfix(folder):
    listen = Postfix.socket_in(folder)
    with (
        Dns(folder, {}, {"2.0.0.127.good.test": "127.0.0.2"}, []) as dns,
        Daemon(folder, listen=listen) as daemon,
        Postfix(folder, daemon.address) as postfix,
    ):

        def doctor(policy=NO_DNS, status=1, milter=listen):
            (folder / "other.toml").write_text(
                f'{policy}\n[quarantine]\nsmtp = "127.0.0.1:{postfix.port}"'
            )
            options = [f"--milter={milter}", f"--postfix-config={postfix.config}"]
            options += [f"--policy={folder}/other.toml"]
            return postsift("doctor", *options, status=status, env=postfix.environment)

        report = doctor(dns.policy + 'blocklists = ["good.test"]', status=0)
        assert {line.split()[0] for line in report.splitlines()} == {"ok"}
        assert "flags the GTUBE" in report and "good.test lists clients" in report
        assert "reached the daemon" in report and not list(postfix.mailbox.glob("*"))
        assert "from=" not in postfix.log.read_text()
        assert "fails its test entries" in doctor(dns.policy + 'blocklists = ["bad.test"]')
        without = postfix.environment | {"LIBARCHIVE": "libmissing.so"}
        options = f"--milter={listen}", f"--postfix-config={postfix.config}"
        assert "attachments are not opened" in postsift("doctor", *options, env=without)
        assert "did you mean tag" in doctor("[actions]\ntagg = 1")
        assert "default_action=tempfail }" in doctor('actions.on_error = "tempfail"' + NO_DNS)
        report = doctor(milter=f"unix:{folder}/none.sock")
        assert "does not answer" in report and "Postfix does not call" in report
        (postfix.queue / "hold/OLD").touch()
        os.utime(postfix.queue / "hold/OLD", (0, 0))
        assert "1 in quarantine" in doctor(status=0)
        daemon.address.path.chmod(0o600)
        assert f"the user {Postfix.USER} may not use" in doctor()
        main_cf = postfix.config / "main.cf"
        main_cf.write_text(
            main_cf.read_text() + f"smtpd_milters = {{ {listen}, connect_timeout=9s }}"
        )
        assert "is chrooted" in doctor()


def doctor_of(postfix, daemon, status=0):
    policy = daemon.folder / "doctor.toml"
    policy.write_text(f'{NO_DNS}[quarantine]\nsmtp = "127.0.0.1:{postfix.port}"')
    options = [f"--milter={daemon.address}", f"--postfix-config={postfix.config}"]
    options.append(f"--policy={policy}")
    return postsift("doctor", *options, status=status, env=postfix.environment)


def test_the_lines_of_0_1_0_pass_and_warn_only_of_other_milters(folder):
    lines = "smtpd_milters = unix:postsift/milter.sock\nmilter_default_action = accept\n"
    with (
        Daemon(folder, listen=Postfix.socket_in(folder)) as daemon,
        Postfix(folder, daemon.address, settings=lines) as postfix,
    ):
        main_cf = postfix.config / "main.cf"
        original = main_cf.read_text()
        for more, is_warned in (
            ("", False),
            ("non_smtpd_milters = { unix:signer, default_action=tempfail }", False),
            ("non_smtpd_milters = $smtpd_milters", False),
            ("non_smtpd_milters = unix:signer", True),
        ):
            main_cf.write_text(original + more)
            os.utime(main_cf, (0, 0))
            assert ("warning" in (report := doctor_of(postfix, daemon))) == is_warned
            assert ("also lets mail past" in report) == is_warned


def test_only_postsift_fails_open(folder):
    absent = Address.parse(Postfix.socket_in(folder))
    lines = f"{postfix_lines(absent, 'accept', folder / 'queue')}, unix:scanner"
    with Postfix(folder, absent, settings=lines) as postfix, postfix.smtp() as smtp:
        smtp.ehlo()
        assert smtp.mail("a@sender.test")[0] == 451


def test_a_path_that_is_absolute_in_the_chroot(folder):
    lines = "smtpd_milters = { unix:/postsift/milter.sock, default_action=accept }"
    with (
        Daemon(folder, listen=Postfix.socket_in(folder)) as daemon,
        Postfix(folder, daemon.address, settings=lines) as postfix,
    ):
        assert "reached the daemon" in doctor_of(postfix, daemon)


def test_overrides_in_master_cf(folder):
    with (
        Daemon(folder, listen=Postfix.socket_in(folder)) as daemon,
        Postfix(folder, daemon.address) as postfix,
    ):
        master_cf = postfix.config / "master.cf"
        original = master_cf.read_text()
        for option, word in (
            ("smtpd_milters=", "master.cf overrides smtpd_milters"),
            ("{ smtpd_milters = unix:signer, unix:scanner }", "master.cf overrides smtpd_milters"),
            ("receive_override_options=no_milters", "no_milters"),
            ("smtpd_milters=unix:postsift/milter.sock", "Postfix will tempfail"),
        ):
            master_cf.write_text(original.replace("- smtpd", f"- smtpd\n  -o {option}"))
            os.utime(master_cf, (0, 0))
            assert word in doctor_of(postfix, daemon, status=1)
        # None of these services calls postsift, so none is probed.
        for service, status, word in (
            ("127.0.0.1:10025 inet", 0, "ok       mail that is handed back"),
            ("192.0.2.1:submission inet", 0, "warning  Postfix does not call"),
            ("192.0.2.1:smtp inet", 1, "problem  Postfix does not call"),
            ("192.0.2.1:25 inet n - y - 1 postscreen\nsmtpd pass", 1, "on 192.0.2.1:25"),
        ):
            master_cf.write_text(f"{original}{service} n - y - - smtpd -o smtpd_milters=\n")
            assert word in doctor_of(postfix, daemon, status)


@pytest.mark.parametrize("over_tcp", [False, True])
def test_the_probe_finds_a_postfix_that_was_not_reloaded(folder, over_tcp):
    listen = Postfix.socket_in(folder)
    with (
        Daemon(folder, listen=f"inet:127.0.0.1:{free_port()}" if over_tcp else listen) as daemon,
        Postfix(folder, daemon.address, settings="smtpd_milters =") as postfix,
    ):
        # A running smtpd keeps its settings, and takes the next client.
        wait_for(postfix.log.exists, "the log")
        wait_for(lambda: "disconnect" in postfix.log.read_text(), "an idle smtpd")
        main_cf = postfix.config / "main.cf"
        main_cf.write_text(main_cf.read_text().replace("smtpd_milters =\n", ""))
        os.utime(main_cf, (0, 0))
        with daemon.client():
            assert "did not reach the daemon" in doctor_of(postfix, daemon, status=1)
        postfix.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reload" in postfix.log.read_text(), "the reload")
        assert "reached the daemon" in doctor_of(postfix, daemon)


def test_what_the_services_user_cannot_open(folder):
    with (
        Daemon(folder, listen=Postfix.socket_in(folder)) as daemon,
        Postfix(folder, daemon.address) as postfix,
    ):
        database = daemon.state / "postsift.db"
        daemon.send(mail())
        wait_for(database.exists, "the database")
        (daemon.state / "models").mkdir(exist_ok=True)
        for path in (daemon.state / "models", database, daemon.state):
            shutil.chown(path, 0)
            assert f"may not use {path}\n" in doctor_of(postfix, daemon, status=1)
            shutil.chown(path, NOBODY)
        assert "can write the state and the database" in doctor_of(postfix, daemon)


def test_a_database_that_cannot_be_written(postgres, tmp_path):
    url = postgres.new_database()
    stores = Databases(StateFolder(tmp_path), url)
    assert check_database(stores).level == "ok"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
        connection.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    found = check_database(Databases(stores.state, url.replace("//postsift:", "//reader:")))
    assert found.level == "problem" and "not write" in found.text and PASSWORD not in found.text


def test_doctor_on_sendmail(folder):
    with Daemon(folder) as daemon, Sendmail(folder, daemon.address, "tempfail") as sendmail:

        def doctor(*options):
            command = ["nsenter", "-n", f"-t{sendmail.process.pid}", *POSTSIFT, "doctor", *options]
            command += [f"--milter={daemon.address}", f"--sendmail-cf={sendmail.config}"]
            result = subprocess.run(command, capture_output=True, text=True)
            return result.returncode, result.stdout

        status, report = doctor()
        assert status == 1 and "Sendmail will tempfail, but" in report
        daemon.write_policy('actions.on_error = "tempfail"')
        status, report = doctor(f"--policy={daemon.policy}")
        assert status == 0 and "Sendmail calls postsift" in report and "reached the" in report
