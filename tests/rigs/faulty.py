"""The command line, with a scan that misbehaves as the subject of a message tells it to."""

import ctypes
import os
import signal
import time

from postsift.cli import main
from postsift.engine import context
from postsift.engine.checks import disguise
from postsift.engine.checks.check import Phase, Step

real_read = context.read_body
hoard = []
FAULTS = {
    "raise": lambda: 1 / 0,
    "dawdle": lambda: time.sleep(1.2),
    "stick": lambda: time.sleep(600),
    "freeze": lambda: ctypes.PyDLL(None).sleep(600),  # holds the interpreter's lock
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "grow": lambda: hoard.append(b"x" * 500_000_000),
}


def faulty_read(head, clock):
    message = real_read(head, clock)
    FAULTS.get(message.subject, lambda: None)()
    return message


def faulty_check(scanned):
    if scanned.message.subject == "fail one check":
        raise ValueError


if __name__ == "__main__":
    context.read_body = faulty_read
    disguise.CHECK.steps[Phase.BODY] = Step(faulty_check, None)
    main()
