"""postsift check"""

import gc
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from postsift.cli import options
from postsift.cli.options import printable

if TYPE_CHECKING:
    from postsift.engine.content.extract import Extract
    from postsift.engine.content.model import Model
    from postsift.engine.mail.mailboxes import Stored
    from postsift.engine.verdict import Verdict


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a message.")
@click.option("--explain", is_flag=True, help="Show what was read, and what weighed most.")
@options.envelope_options
@options.site_options
def check(paths: tuple[str, ...], as_json: bool, explain: bool, **given: Any) -> None:
    """Give verdicts for stored mail. Nothing is changed.

    A PATH is a message, an mbox (also .gz or .xz), a Maildir, a folder of those, or - for
    standard input.
    """
    with _loading():
        from postsift.cli.parallel import map_mail
        from postsift.engine.mail.mailboxes import read_paths
        from postsift.engine.scan import scan

        envelope = options.envelope(**given)
        mail = read_paths(paths)
        site = options.current_site()
        policy, model, feedback = site.policy_in_force, site.model, site.feedback

    def judge(stored: "Stored") -> str:
        verdict = scan(envelope, stored.raw, policy, model, feedback)
        facts = {
            "path": stored.name,
            "action": verdict.action,
            "score": verdict.score,
            "stage": verdict.stage,
            "reasons": [reason._asdict() for reason in verdict.reasons],
            "recipients": {each.address: each.action for each in verdict.recipients},
        }
        if explain:
            facts |= _explanation(stored, verdict, model)
        return json.dumps(facts) if as_json else for_people(facts)

    # Look-ups run on a thread, which a fork would lose.
    for line in map_mail(judge, mail, spread=not (envelope.client_ip and policy.dns.enabled)):
        sys.stdout.write(line + "\n")
    sys.stdout.flush()


@contextmanager
def _loading() -> Iterator[None]:
    """What is loaded stays, so the collector need not search it, now or in each forked process."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


def _explanation(stored: "Stored", verdict: "Verdict", model: "Model") -> dict[str, Any]:
    from postsift.engine.mail.message import read_message

    facts: dict[str, Any] = {"subject": "", "from": "", "text": ""}
    try:
        message = verdict.message or read_message(stored.raw)
    except Exception:  # the verdict says why it cannot be read, or did not need it read
        return facts
    facts = {
        "subject": message.subject,
        "from": message.head.author,
        "text": message.text,
        "links": [
            {"target": link.target, "shown": link.shown, "host": link.host}
            for link in message.links
        ],
        "images": message.images,
        "attachments": [{"name": name, "type": kind} for name, kind in message.attachments],
        "authentication": " ".join(verdict.authentication.split()),
    }
    if verdict.extract and any(reason.code == "CONTENT" for reason in verdict.reasons):
        facts |= weights(model, verdict.extract, verdict.stage)
    return facts


def weights(model: "Model", extract: "Extract", stage: str) -> dict[str, dict[str, float]]:
    from postsift.engine.content.explain import most_attended, weightiest

    words, signals = weightiest(model, extract)
    attention = {"attention": most_attended(model, extract)} if stage == "lstm" else {}
    return {"words": words, "signals": signals, **attention}


def for_people(facts: dict[str, Any], more: dict[str, str] | None = None) -> str:
    codes = ",".join(reason["code"] for reason in facts["reasons"])
    lines = [f"{facts['action']:10} {facts['score']:7.1f}  {facts['stage']:6} {facts['path']}"]
    own = [f"{to}: {its}" for to, its in facts["recipients"].items() if its != facts["action"]]
    if "text" not in facts:
        return printable("  ".join([lines[0], codes, *own]))
    details = {
        **(more or {}),
        "Alone": ", ".join(own),
        "From": facts["from"],
        "Subject": facts["subject"],
        "Text": " ".join(facts["text"][:2000].split())[:200],
        "Files": ", ".join(f"{a['name']} ({a['type']})" for a in facts.get("attachments", [])[:10]),
        "Verified": facts.get("authentication"),
        "Words": ", ".join(f"{word} {p:+.2f}" for word, p in facts.get("words", {}).items()),
        "Signals": ", ".join(f"{name} {p:+.2f}" for name, p in facts.get("signals", {}).items()),
        "Attention": ", ".join(
            f"{w} {share:.0%}" for w, share in facts.get("attention", {}).items()
        ),
    }
    for reason in facts["reasons"]:
        points = f"{reason['points']:+.1f}" if reason["points"] else ""
        lines.append(f"  {points:>9}  {reason['code']}: {reason['text']}")
    lines += [f"  {name:>9}  {value}" for name, value in details.items() if value]
    return "\n".join(map(printable, lines)) + "\n"
