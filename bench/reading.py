"""What reading recent mail costs, and how much of that is HTML."""

import gc
import time
from unittest.mock import patch

import click

from bench.common import CORPORA, messages, print_table
from postsift.engine.mail import body
from postsift.engine.mail.html import render_within
from postsift.engine.mail.message import read_message


def row(folder):
    """One pass, since a second would find every style remembered."""
    mail, pages = messages(folder), []

    def timed(html, budget):
        started = time.thread_time()
        shown = render_within(html, budget)
        pages.append((len(html), time.thread_time() - started))
        return shown

    gc.freeze()  # as the daemon does
    with patch.object(body, "render_within", timed):
        started = time.thread_time()
        for raw in mail:
            read_message(raw)
        whole = time.thread_time() - started
    size, seconds = (sum(column) / len(mail) for column in zip(*pages, strict=True))
    return [f"{size / 1000:.0f}", f"{1000 * seconds:.2f}", f"{1000 * whole / len(mail):.2f}"]


@click.command()
@CORPORA
def main(corpora):
    sets = {"household": corpora / "household/test", "honeypot": corpora / "honeypot"}
    header = ["A message of", "HTML, KB", "HTML, ms", "All reading, ms"]
    print_table(header, ([name, *row(folder)] for name, folder in sets.items()))


if __name__ == "__main__":
    main()
