"""An MTA with a daemon that hands mail back to it, and the admin's commands beside them."""

import json
import re
from contextlib import contextmanager
from functools import partial

from click.testing import CliRunner

from postsift.cli import postsift
from postsift.engine.errors import PostsiftError
from postsift.sockets import Address
from tests.rigs.common import wait_for
from tests.rigs.daemon import Daemon
from tests.rigs.mtas import Postfix

# Each name says what becomes of spam for that recipient.
OPEN, TAGS, HOLDS, HOLDS_TOO, REFUSES = (
    f"{name}@example.org" for name in ("open", "tags", "holds", "holds-too", "refuses")
)
RECIPIENTS = f"""
[recipients."{OPEN}"]
tag = false
[recipients."{HOLDS}"]
quarantine = 5
[recipients."{HOLDS_TOO}"]
quarantine = 5
[recipients."{REFUSES}"]
reject = 5
"""


def policy_for(port, more=""):
    """`more` goes on in the [quarantine] table."""
    table = f'[quarantine]\nsmtp = "127.0.0.1:{port}"\nadmin = "admin@example.org"\n'
    return f"{RECIPIENTS}{table}{more}\n"


class Gateway:
    def __init__(self, mta, daemon):
        self.mta, self.daemon = mta, daemon
        self.options = [f"--state={daemon.state}", f"--policy={daemon.policy}"]

    def send(self, raw, *to, sender="a@sender.test", options=("BODY=8BITMIME",)):
        with self.mta.smtp() as smtp:
            assert not smtp.sendmail(sender, to, raw, options)

    def run(self, *arguments, status=0, env=None):
        """Within this process, which saves a second of imports for each command."""
        invoke = partial(CliRunner().invoke, postsift, [*arguments, *self.options], env=env)
        result = self.mta.inside(invoke)
        assert result.exit_code == status, (result.output, result.exception)
        assert isinstance(result.exception, PostsiftError | SystemExit | None), result.exception
        return result.stdout + str(result.exception or "")

    def lines(self, *arguments):
        return list(map(json.loads, self.run(*arguments, "--json").splitlines()))

    def held(self, *options):
        return self.lines("quarantine", "list", *options)

    def copies(self, count):
        """Takes mail out of the mailbox until `count` recipients have some."""
        found = {}

        def collect():
            for file in list(self.mta.mailbox.glob("*")):
                raw = file.read_bytes()
                for to in re.findall(rb"^Delivered-To: (.*)", raw, re.MULTILINE):
                    assert found.setdefault(to.decode().lower(), raw) is raw
                file.unlink()
            return len(found) >= count

        wait_for(collect, f"{count} copies")
        assert len(found) == count
        return found


@contextmanager
def gateway(kind, folder, more="", *options, **mta_options):
    listen = Postfix.socket_in(folder) if kind is Postfix else f"unix:{folder}/state/milter.sock"
    with kind(folder, Address.parse(listen), **mta_options) as mta:
        policy = policy_for(mta.port, more)
        with mta.inside(lambda: Daemon(folder, policy, *options, listen=listen)) as daemon:
            yield Gateway(mta, daemon)
