"""What each interface costs: the milter by size, verification, lists and `check`."""

import base64
import random
import resource
import subprocess
import time

import click
import numpy as np

from bench.common import CORPORA, DEFAULT_POLICY, files, messages, print_table
from bench.peers import Bogofilter
from bench.speed import replay
from postsift.engine.networks import parse_ip
from postsift.engine.origin.lists import best_match
from postsift.engine.policy.load import parse_policy
from tests.rigs.common import POSTSIFT, open_folder, postsift, wait_for
from tests.rigs.daemon import Daemon, fate
from tests.rigs.dns import Dns
from tests.rigs.mail import HAM_TEXT, PITCH, mail, multipart
from tests.rigs.servers import Postgres


def of_size(size):
    """A text, and a file to make up the size."""
    file = base64.encodebytes(random.Random(0).randbytes(max(size - 900, 0) * 57 // 78))
    head = b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return b"From: a@sender.test\r\n" + multipart(
        mail(HAM_TEXT), head + file.replace(b"\n", b"\r\n")
    )


def by_size(corpora):
    texts = {
        "sender.test": "v=spf1 ip4:203.0.113.0/24 -all",
        "_dmarc.sender.test": "v=DMARC1; p=reject",
    }
    with (
        open_folder() as folder,
        Dns(folder, texts, {}, ["sender.test"]) as dns,
        Daemon(folder / "off") as without,
        Daemon(folder / "on", dns.policy) as verifying,
    ):

        def row(size):
            raw = dns.sign(of_size(size), "sender.test")
            assert "dkim=pass" in verifying.send(raw).header("Authentication-Results")[0]
            batch = [raw] * int(np.clip(2e8 // size, 10, 1500))
            return [
                f"{size / 1000:,g} KB",
                *(f"{replay(d, batch, 1)[0]:.2f}" for d in (without, verifying)),
            ]

        sizes = (1000, 5000, 100_000, 1_000_000, 5_000_000, 25_000_000)
        print_table(["Message", "CPU, ms", "With SPF, DKIM and DMARC"], map(row, sizes))


def lists(corpora):
    def row(count):
        forms = (
            "user{0}@d{0}.test",
            "d{0}.test",
            "*.s{0}.test",
            "10.{1}.{2}.{3}",
            "2001:db8:{1:x}:{2:x}{3:02x}::/64",
        )
        with open_folder() as folder:
            lines = (forms[n % 5].format(n, *n.to_bytes(3)) for n in range(count))
            (folder / "list").write_text("\n".join(lines))
            started = time.perf_counter()
            block = parse_policy(
                'origin.block_files = ["list"]', folder / "policy.toml"
            ).lists.block
            loaded = time.perf_counter()
        asked = [
            who for n in range(20_000) for who in (f"a@x.d{n}.test", parse_ip(f"10.0.{n % 256}.3"))
        ]
        ready = time.perf_counter()
        assert any([best_match(block, who) for who in asked])  # noqa: C419
        return [
            f"{count:,}",
            f"{loaded - started:.2f}",
            f"{1e6 * (time.perf_counter() - ready) / len(asked):.1f}",
        ]

    print_table(["Entries", "Loading, s", "A look-up, µs"], map(row, (10, 1_000_000)))


def command_line(corpora):
    def row(name, command, count=1):
        runs = []
        for _ in range(3):
            before, started = (
                sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
                time.perf_counter(),
            )
            subprocess.run(command, stdout=subprocess.DEVNULL)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            runs.append((time.perf_counter() - started, used))
        return [name, *(f"{1000 * seconds / count:.2f}" for seconds in np.median(runs, axis=0))]

    with open_folder() as folder:
        training = corpora / "spamassassin/train"
        bogofilter = Bogofilter(folder)
        bogofilter.learn(messages(training, "ham"), messages(training, "spam"))
        packed = [
            path
            for name in ("spamassassin", "modern")
            for path in files(corpora / name / "train", "")
        ]
        with (folder / "mbox").open("wb") as mbox:
            subprocess.run(["xzcat", *packed], stdout=mbox, check=True)
        count = len(messages(training)) + len(messages(corpora / "modern/train"))
        (folder / "one").write_bytes(of_size(5000))
        check = [*POSTSIFT, "check", DEFAULT_POLICY, f"--state={folder}"]
        rows = [
            row(f"`check`, an mbox of {count:,}, a message", [*check, folder / "mbox"], count),
            row(
                "`bogofilter -M -B`, the same",
                [*bogofilter.command, "-t", "-M", "-B", folder / "mbox"],
                count,
            ),
            row("`check`, one message with a PDF", [*check, folder / "one"]),
            row("`--help`", [*POSTSIFT, "--help"]),
        ]
    print_table(["Command", "Time, ms", "CPU, ms"], rows)


def delays(corpora):
    def until(action, daemon, raw):
        started = time.monotonic()
        wait_for(lambda: all(fate(daemon.send(raw)) == action for _ in range(8)))
        return f"{time.monotonic() - started:.1f}"

    with open_folder() as folder, Postgres(folder) as postgres:
        with Daemon(folder, workers=2) as daemon:
            postsift("learn", "spam", f"--state={daemon.state}", DEFAULT_POLICY, stdin=mail(PITCH))
            rows = [["A correction", until("tag", daemon, mail(PITCH))]]
            daemon.write_policy('origin.block = ["sender.test"]')
            rows.append(["An edit to the policy", until("reject", daemon, mail())])
        shared = f"--database={postgres.new_database()}"
        with Daemon(folder / "other", "", shared, workers=2) as daemon:
            postsift(
                "learn", "spam", f"--state={folder}", DEFAULT_POLICY, shared, stdin=mail(PITCH)
            )
            rows.append(["A correction on another host", until("tag", daemon, mail(PITCH))])
    print_table(["Change", "In force after, s"], rows)


PARTS = {part.__name__: part for part in (by_size, lists, command_line, delays)}


@click.command()
@CORPORA
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(corpora, parts):
    for name in parts or PARTS:
        PARTS[name](corpora)


if __name__ == "__main__":
    main()
