"""Debian's clamd, with signatures of our own and no others. Nothing here fetches any."""

import subprocess

from tests.rigs.common import PROGRAMS, free_port, is_listening, require, wait_for

# Harmless text that only these signatures know.
VIRUS, SUSPECT = b"postsift test virus 7f3a91c4e2", b"postsift test suspect 5d81b6"


class Clamd:
    def __init__(self, folder):
        self.program = PROGRAMS / "usr/sbin/clamd"
        require(self.program.exists(), "clamd")
        self.socket, self.port, self.config = (
            folder / "clamd.ctl",
            free_port(),
            folder / "clamd.conf",
        )
        (folder / "signatures").mkdir()
        (folder / "signatures/own.ndb").write_text(
            f"Postsift.Test:0:*:{VIRUS.hex()}\nHeuristics.Postsift.Test:0:*:{SUSPECT.hex()}\n"
        )
        self.config.write_text(f"""
Foreground yes
DatabaseDirectory {folder}/signatures
TemporaryDirectory {folder}
LocalSocket {self.socket}
LocalSocketMode 666
TCPAddr 127.0.0.1
TCPSocket {self.port}
StreamMaxLength 1M
MaxRecursion 5
AlertExceedsMax yes
""")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [self.program, "-c", self.config]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port) and self.socket.exists(), "clamd")

    def stop(self):
        self.process.kill()
        self.process.wait(30)
