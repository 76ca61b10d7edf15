import os

from tests.rigs.common import NO_DNS, postsift
from tests.rigs.daemon import Daemon
from tests.rigs.dns import Dns
from tests.rigs.mtas import Postfix, Sendmail


def test_doctor_on_postfix(folder):
    listen = Postfix.socket_in(folder)
    with (
        Dns(folder, {}, {"2.0.0.127.good.test": "127.0.0.2"}, []) as dns,
        Daemon(folder, listen=listen) as daemon,
        Postfix(folder, daemon.address) as postfix,
    ):

        def doctor(policy=NO_DNS, status=1, milter=listen):
            (folder / "other.toml").write_text(policy)
            options = [f"--milter={milter}", f"--postfix-config={postfix.config}"]
            options += [f"--policy={folder}/other.toml"]
            return postsift("doctor", *options, status=status, env=postfix.environment)

        report = doctor(dns.policy + 'blocklists = ["good.test"]', status=0)
        assert {line.split()[0] for line in report.splitlines()} == {"ok"}
        assert "flags the GTUBE" in report and "good.test lists clients" in report
        assert "fails its test entries" in doctor(dns.policy + 'blocklists = ["bad.test"]')
        assert "did you mean tag" in doctor("[actions]\ntagg = 1")
        assert "milter_default_action = tempfail" in doctor(
            'actions.on_error = "tempfail"' + NO_DNS
        )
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


def test_doctor_on_sendmail(folder):
    with Daemon(folder) as daemon, Sendmail(folder, daemon.address, "tempfail") as sendmail:
        options = [f"--milter={daemon.address}", f"--sendmail-cf={sendmail.config}"]
        assert "Sendmail will tempfail, but" in postsift("doctor", *options, status=1)
        daemon.write_policy('actions.on_error = "tempfail"')
        assert "Sendmail calls postsift" in postsift(
            "doctor", *options, f"--policy={daemon.policy}"
        )
