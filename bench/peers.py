"""Debian's bogofilter, SpamAssassin and Rspamd, trained and asked with all network checks off."""

import http.client
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from postsift.sockets import Address
from tests.rigs.common import free_port, is_listening, wait_for


def _as_files(folder, mail):
    folder.mkdir()
    for number, raw in enumerate(mail):
        (folder / f"{number:06}").write_bytes(raw)
    return folder


def _output(*command, stdin=b""):
    return subprocess.run(command, input=stdin, capture_output=True).stdout.decode()


def version(program):
    return re.search(r"\d+(\.\d+)+", _output(program, "--version"))[0]


class Peer:
    process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.terminate()
            self.process.wait()


class Bogofilter(Peer):
    def __init__(self, folder):
        self.folder = folder
        self.command = ["bogofilter", "-C", "-d", folder]

    def learn(self, ham, spam):
        for flag, mail in (("-n", ham), ("-s", spam)):
            self._run(_as_files(self.folder / flag[1], mail), flag)

    def scores(self, mail):
        lines = self._run(_as_files(self.folder / "test", mail), "-TT").splitlines()
        return [float(line.split()[-1]) for line in lines]

    def _run(self, folder, flag):
        names = "".join(f"{path}\n" for path in sorted(folder.iterdir()))
        return _output(*self.command, flag, "-b", stdin=names.encode())


class SpamAssassin(Peer):
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.settings = [
            f"--cf=bayes_path {folder}/bayes/db",
            "--cf=bayes_file_mode 0777",
            "--cf=bayes_auto_learn 0",
            "--cf=dns_available no",
            # The rules' scores are rounded to tenths in the reply's status line.
            "--cf=clear_report_template",
            "--cf=report _TESTSSCORES_",
        ]
        (folder / "bayes").mkdir()
        (folder / "bayes").chmod(0o777)

    def learn(self, ham, spam):
        for label, mail in (("ham", ham), ("spam", spam)):
            stored = _as_files(self.folder / label, mail)
            _output("sa-learn", "-L", *self.settings, f"--{label}", stored)
        options = ["-L", "-x", "-u", "nobody", "-s", "null", "-m2", f"-i127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(
            ["spamd", *options, *self.settings], stderr=subprocess.DEVNULL
        )
        wait_for(lambda: is_listening(self.port), "spamd")

    def scores(self, mail):
        def score(raw):
            report = _output(
                "spamc",
                "-R",
                "-x",
                "-d",
                "127.0.0.1",
                "-p",
                str(self.port),
                "-s",
                "9000000",
                stdin=raw,
            )
            assert report, "spamc gave no report"
            return sum(map(float, re.findall(r"=(-?[\d.]+)", report)))

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(score, mail))


class Rspamd(Peer):
    """With its own Redis, on these loopback ports."""

    address = Address(None, "127.0.0.1", 11332)
    SCANNER, CONTROLLER, REDIS = 11333, 11334, 16379

    def __init__(self, folder, workers=1):
        command = [Path(__file__).with_name("rspamd-offline"), folder / "rspamd", str(workers)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(lambda: is_listening(self.CONTROLLER), "Rspamd", 120)
        # It is not at full speed until its patterns are compiled.
        wait_for(lambda: len(list(folder.glob("rspamd/db/*.hs"))) > 20, "Hyperscan", 300)

    def learn(self, ham, spam):
        for label, mail in (("ham", ham), ("spam", spam)):
            for raw in mail:
                self._post(self.CONTROLLER, f"/learn{label}", raw)

    def scores(self, mail):
        return [
            json.loads(self._post(self.SCANNER, "/checkv2", raw)).get("score", 0) for raw in mail
        ]

    def forget(self):
        assert _output("redis-cli", "-h", "127.0.0.1", "-p", str(self.REDIS), "flushall") == "OK\n"

    def _post(self, port, path, raw):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", path, raw)
        return connection.getresponse().read()
