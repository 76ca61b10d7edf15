"""The console as a process, nginx before it as docs/web.md says, and Chromium."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.rigs.common import POSTSIFT, PROGRAMS, ROOT, is_listening, require, wait_for
from tests.rigs.daemon import AS_NOBODY

ADMIN, PASSWORD = "alex", "a long password"


@contextmanager
def _running(command, port, log):
    with log.open("wb") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            wait_for(lambda: is_listening(port) or process.poll() is not None, log.stem)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


def console(folder, port, *options):
    command = [*POSTSIFT, "web", "serve", f"--listen=127.0.0.1:{port}", *options]
    return _running([*AS_NOBODY, *command], port, folder / "console.log")


def nginx(folder, port, console_port):
    program = PROGRAMS / "usr/sbin/nginx"
    require(os.geteuid() == 0 and program.exists(), "nginx and root")
    key, certificate = folder / "tls.key", folder / "tls.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split()
    openssl = ["openssl", *request, "-keyout", key, "-out", certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    server = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/web.md").read_text(), re.DOTALL)[1]
    for written, ours in (
        ("listen 8443", f"listen 127.0.0.1:{port}"),
        ("127.0.0.1:8725", f"127.0.0.1:{console_port}"),
        ("/etc/ssl/mail.example.org.pem", certificate),
        ("/etc/ssl/private/mail.example.org.key", key),
    ):
        assert written in server
        server = server.replace(written, str(ours))
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    folders = "".join(f"{kind}_temp_path {folder}/nginx-{kind};" for kind in kinds)
    http = f"http {{ access_log off; {folders} {server} }}"
    (folder / "nginx.conf").write_text(f"daemon off; pid {folder}/nginx.pid; events {{}} {http}")
    command = [program, "-e", "stderr", "-c", folder / "nginx.conf"]
    return _running(command, port, folder / "nginx.log")


@contextmanager
def chromium():
    """It can reach only loopback, where it finds mail.example.org."""
    program = require(shutil.which("chromium"), "Chromium")
    hosts = "MAP mail.example.org 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        options = [f"--host-resolver-rules={hosts}", "--no-proxy-server", "--disable-gpu"]
        with playwright.chromium.launch(executable_path=program, args=options) as browser:
            yield browser
