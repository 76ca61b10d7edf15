import json
import os
import re
import shutil
import subprocess
from itertools import count

from postsift.engine.files import write_atomically
from postsift.milter.client import MilterClient, Outcome
from postsift.sockets import Address
from tests.rigs.common import NO_DNS, NO_SMTP, POSTSIFT, process_tree, wait_for

# Not root, but able to read a Python that lives in root's home.
AS_NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
]


class Daemon:
    """`postsift serve`, never as root. It has no DNS and no MTA, unless the policy names them."""

    may_fail = False
    no_smtp = NO_SMTP
    # The models folder that a new state starts with. None leaves it the starter.
    usual_models = None

    def __init__(
        self, folder, policy="", *options, listen=None, workers=1, command=POSTSIFT, wrapper=()
    ):
        self.folder = folder
        self.state = folder / "state"
        if self.usual_models and not self.state.exists():
            shutil.copytree(self.usual_models, self.state / "models")
        self.state.mkdir(parents=True, exist_ok=True)
        self.policy = folder / "policy.toml"
        self.write_policy(policy)
        self.address = Address.parse(listen or f"unix:{self.state}/milter.sock")
        self.log = folder / "daemon.log"
        self.queue_ids = count(1)
        if os.geteuid() == 0:
            for path in (self.state, *self.state.glob("models"), *self.state.glob("models/**/*")):
                shutil.chown(path, 65534)
            command = [*AS_NOBODY, *command]
        command = [*command, "serve", f"--listen={self.address}", f"--workers={workers}", *options]
        command += [f"--policy={self.policy}", f"--state={self.state}"]
        if not any("log-format" in option for option in options):
            command.append("--log-format=json")
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([*wrapper, *command], stderr=log, cwd=folder)
        wait_for(lambda: "listening" in self.log.read_text() or self.process.poll(), "the daemon")
        assert self.process.poll() is None, self.log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(90)
        # A failed scan accepts the mail, and so could pass for a right answer.
        assert self.may_fail or "Traceback" not in self.log.read_text(), self.log.read_text()

    def write_policy(self, text):
        text += "" if re.search(r"^smtp *=", text, re.MULTILINE) else self.no_smtp
        write_atomically(self.policy, (text if "[dns]" in text else text + NO_DNS).encode())

    def workers(self):
        return process_tree(self.process.pid)[1:]

    def client(self, ip="203.0.113.9", helo="mail.sender.test", port=25000, lets_go=False):
        client = MilterClient(self.address.connect(60), lets_go)
        client.connect(ip, port=port)
        client.helo(helo)
        return client

    def send(self, raw, sender="a@sender.test", to=("inbox@example.org",), login="", **client):
        """The outcome, with the recipients that were refused at RCPT and its queue id."""
        with self.client(**client) as milter:
            milter.mail(sender, login=login)
            refused = {address: reply for address in to if (reply := milter.rcpt(address))}
            queue_id = f"Q{next(self.queue_ids)}"
            if len(refused) == len(to):
                outcome = Outcome(refused[to[0]])
            else:
                outcome = milter.send_message(raw, queue_id)
        outcome.refused, outcome.queue_id = list(refused), queue_id
        return outcome

    def logged(self, outcome):
        def lines():
            found = self.log.read_text().rpartition("\n")[0].split("\n")
            return [line for line in found if f'"{outcome.queue_id}"' in line]

        (line,) = wait_for(lines, "the log line")
        return json.loads(line)


def fate(outcome):
    if outcome.refusal:
        return "reject" if outcome.refusal.startswith("5") else "tempfail"
    if outcome.quarantine or outcome.is_discarded:
        return "quarantine"
    return "tag" if outcome.header("X-Spam-Flag") == ["YES"] else "accept"
