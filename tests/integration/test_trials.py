"""The demo and the harness leave an installed site alone."""

import os
import smtplib
import socket
import subprocess

import pytest

from tests.rigs.common import POSTSIFT, free_port, is_listening, postsift, require, wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.mail import gtube


@pytest.mark.parametrize("source", ["variables", "the service's file"])
def test_the_demo(folder, source):
    (site := folder / "site").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = {
            "POSTSIFT_STATE": str(site),
            "POSTSIFT_DATABASE": f"sqlite:///{site}/shared.db",
            "POSTSIFT_SPAMD": f"unix:{site}/spamd.sock",
            "POSTSIFT_METRICS": f"127.0.0.1:{taken.getsockname()[1]}",
        }
        command = [*POSTSIFT, "demo"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("POSTSIFT_")}
        if source == "variables":
            environment |= settings
        else:
            require(os.geteuid() == 0, "root")
            (folder / "etc/postsift").mkdir(parents=True)
            lines = "".join(f"{name}={value}\n" for name, value in settings.items())
            (folder / "etc/postsift/environment").write_text(lines)
            mount = f'mount -t overlay -o lowerdir={folder}/etc:/etc overlay /etc && exec "$@"'
            command = ["unshare", "-m", "sh", "-c", mount, "sh", *command]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "rejected" in result.stdout, result.stderr
    assert list(site.iterdir()) == []


@pytest.mark.parametrize("is_site", [True, False])
def test_the_harness_applies_the_daemons_policy(folder, is_site):
    port = free_port()
    with Daemon(folder, "actions.reject = 100") as daemon:
        command = [*POSTSIFT, "harness", f"--listen=127.0.0.1:{port}", f"--maildir={folder}/box"]
        command += [] if is_site else [f"--state={daemon.state}"]
        (folder / "tmp").mkdir()
        environment = os.environ | {"POSTSIFT_STATE": str(daemon.state), "TMPDIR": f"{folder}/tmp"}
        with subprocess.Popen(command, env=environment) as harness:
            try:
                wait_for(lambda: is_listening(port) or harness.poll(), "the harness")
                smtp = smtplib.SMTP("127.0.0.1", port, "mail.sender.test")
                with smtp, pytest.raises(smtplib.SMTPDataError, match="550"):
                    smtp.sendmail("trial@sender.test", "pat@example.org", gtube())
            finally:
                harness.terminate()
    assert ("trial@sender.test" in postsift("history", f"--state={daemon.state}")) != is_site
    assert list((folder / "tmp").iterdir()) == []
