"""postsift doctor"""

import json
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError

if TYPE_CHECKING:
    from postsift.doctor.diagnosis import Diagnosis


doctor_options = options.group_of(
    click.option(
        "--milter", metavar="ADDRESS", help="The daemon's --listen, with the same default."
    ),
    click.option(
        "--postfix-config", type=options.FILE, metavar="DIR", help="Default: /etc/postfix."
    ),
    click.option("--sendmail-cf", type=options.FILE, metavar="FILE", help="Default: in /etc/mail."),
    click.option("--no-mta", is_flag=True, help="Leave the MTA unchecked: it is on another host."),
)


@click.command()
@doctor_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.site_options
def doctor(as_json: bool, **given: Any) -> None:
    """Check an installation, and say how to mend it. Exits 1 if there is a problem."""
    problems = 0
    for level, text, remedy in _diagnoses(**given):
        problems += level == "problem"
        if as_json:
            click.echo(json.dumps({"level": level, "text": text, "remedy": remedy}))
            continue
        for line in text.split("\n"):
            click.echo(f"{level:8} {options.printable(line)}")
        if remedy:
            click.echo(textwrap.indent(remedy, " " * 9))
    sys.exit(1 if problems else 0)


def _diagnoses(
    milter: str | None, postfix_config: Path | None, sendmail_cf: Path | None, no_mta: bool
) -> Iterator["Diagnosis"]:
    from postsift.doctor import diagnosis, mta, quarantine, service
    from postsift.doctor.diagnosis import Diagnosis
    from postsift.doctor.wiring import check_wiring
    from postsift.engine.checks.clamav import ClamavSettings
    from postsift.engine.policy.lint import warnings
    from postsift.engine.settings.policy import Policy

    policy = None
    try:
        policy = options.current_policy()
        yield Diagnosis("ok", f"the policy is valid: {options.policy_file() or 'built-in default'}")
        yield from (Diagnosis("warning", text) for text in warnings(policy))
    except PostsiftError as error:
        yield Diagnosis("problem", str(error), "The daemon will not start with this policy.")
    try:
        yield Diagnosis("ok", f"the model is sound: {options.current_state().load_model().name}")
    except PostsiftError as error:
        yield Diagnosis(
            "problem", str(error), "Leave a damaged model with `postsift model rollback`."
        )
    yield diagnosis.check_libarchive()
    address = options.milter_address(milter, "--milter")
    try:
        databases = options.current_databases()
        yield (database := service.check_database(databases))
        if database.level == "ok":
            yield from service.check_service_user(databases, address)
            yield from quarantine.check_held_mail(policy or Policy(), databases)
        if policy and (clamav := policy[ClamavSettings]).socket:
            yield service.check_clamd_for_service(clamav, databases, address)
    except (PostsiftError, OSError) as error:
        yield Diagnosis("problem", str(error))
    if policy:
        yield from diagnosis.check_dns(policy)
    policy = policy or Policy()
    yield (daemon := service.check_daemon(address, policy))
    if no_mta:
        return
    try:
        if postfix_config or (mta.find_postconf() and not sendmail_cf):
            wiring = mta.postfix_wiring(postfix_config)
        elif sendmail_cf or mta.SENDMAIL_CF.exists():
            wiring = mta.sendmail_wiring(sendmail_cf or mta.SENDMAIL_CF)
        else:
            remedy = "Name its configuration with --postfix-config or --sendmail-cf."
            yield Diagnosis("warning", "neither Postfix nor Sendmail was found", remedy)
            return
        yield from check_wiring(wiring, address, policy, daemon.level != "problem")
        yield from quarantine.check_hand_over(policy, wiring, address)
    except (PostsiftError, OSError, ValueError) as error:
        yield Diagnosis("problem", f"the MTA cannot be checked: {error}", diagnosis.NEEDS_ROOT)
