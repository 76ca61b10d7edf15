"""The command line. Commands import the engine only when they run, so that --help is quick."""

import io
import logging
import os
import sys

import click

from postsift import __version__
from postsift.cli import (
    accounts,
    care,
    check,
    demo,
    doctor,
    evaluate,
    harness,
    history,
    importing,
    install,
    learn,
    migrate,
    model,
    policy,
    quarantine,
    serve,
    sets,
    summary,
    train,
    web,
)
from postsift.cli.options import printable, site_options
from postsift.engine.errors import PostsiftError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="postsift")
@site_options
def postsift() -> None:
    """A spam filter for Postfix and Sendmail."""


for command in (
    serve.serve,
    check.check,
    train.train,
    evaluate.evaluate,
    learn.learn,
    history.history,
    summary.summary,
    quarantine.quarantine,
    accounts.accounts,
    model.model,
    sets.sets,
    policy.policy,
    harness.harness,
    demo.demo,
    doctor.doctor,
    install.install,
    migrate.migrate,
    care.backup,
    care.restore,
    care.erase,
    importing.import_,
    web.web,
):
    postsift.add_command(command)


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"{record.levelname.lower()}: {printable(record.getMessage())}", file=sys.stderr)


def main() -> None:
    # Our matrices are small: more threads only spin, and would not survive a fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # mail may hold letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("postsift").addHandler(_Terminal())
    try:
        postsift(prog_name="postsift")
    except (PostsiftError, OSError) as error:
        text = str(error)
        if isinstance(error, OSError) and error.filename:
            text = f"{error.filename}: {error.strerror}"
        sys.exit("\n".join(f"error: {printable(line)}" for line in text.split("\n")))
