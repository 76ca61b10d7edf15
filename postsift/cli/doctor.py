"""postsift doctor"""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.doctor.diagnosis import Finding


@click.command()
@click.option("--milter", metavar="ADDRESS", help="The daemon's --listen, with the same default.")
@click.option("--postfix-config", type=options.FILE, metavar="DIR", help="Default: /etc/postfix.")
@click.option("--sendmail-cf", type=options.FILE, metavar="FILE", help="Default: in /etc/mail.")
@options.site_options
def doctor(milter: str | None, postfix_config: Path | None, sendmail_cf: Path | None) -> None:
    """Check an installation, and say how to mend it. Exits 1 if there is a problem."""
    problems = 0
    for level, text, remedy in _findings(milter, postfix_config, sendmail_cf):
        problems += level == "problem"
        for line in text.split("\n"):
            click.echo(f"{level:8} {options.printable(line)}")
        if remedy:
            click.echo(textwrap.indent(remedy, " " * 9))
    sys.exit(1 if problems else 0)


def _findings(
    milter: str | None, postfix_config: Path | None, sendmail_cf: Path | None
) -> Iterator["Finding"]:
    from postsift.doctor import diagnosis, mta
    from postsift.doctor.diagnosis import Finding
    from postsift.engine.policy.lint import warnings
    from postsift.engine.policy.policy import Policy

    policy = None
    try:
        policy = options.current_policy()
        yield Finding("ok", f"the policy is valid: {options.policy_file() or 'built-in default'}")
        yield from (Finding("warning", text) for text in warnings(policy))
    except PostsiftError as error:
        yield Finding("problem", str(error), "The daemon will not start with this policy.")
    try:
        yield Finding("ok", f"the model is sound: {options.current_state().load_model().name}")
    except PostsiftError as error:
        yield Finding(
            "problem", str(error), "Leave a damaged model with `postsift model rollback`."
        )
    try:
        with options.current_stores().site_if_any(patience=5) or nullcontext() as database:
            yield Finding(
                "ok",
                f"the database answers: {database.name}" if database else "there is no history yet",
            )
    except (PostsiftError, OSError) as error:
        yield Finding("problem", str(error), "Mail is filtered, but `learn` and `history` fail.")
    if policy:
        yield from diagnosis.check_dns(policy)
    policy = policy or Policy()
    address = options.milter_address(milter, "--milter")
    yield diagnosis.check_daemon(address, policy)
    try:
        if postfix_config or (mta.find_postconf() and not sendmail_cf):
            wiring = mta.postfix_wiring(postfix_config)
        elif sendmail_cf or mta.SENDMAIL_CF.exists():
            wiring = mta.sendmail_wiring(sendmail_cf or mta.SENDMAIL_CF)
        else:
            remedy = "Name its configuration with --postfix-config or --sendmail-cf."
            yield Finding("warning", "neither Postfix nor Sendmail was found", remedy)
            return
        yield from diagnosis.check_wiring(wiring, address, policy)
    except (PostsiftError, OSError, ValueError) as error:
        yield Finding("problem", f"the MTA cannot be checked: {error}", "Run doctor with sudo.")
