"""False alarms of the checks for forgery and impersonation, and what those checks cost.

python -m bench.fraud CORPORA

Each good message's first To address stands for its recipient. The site has learnt the name of every
sender whose mailbox bears it. For the last line it has also written to every other sender.
"""

import time
from collections import Counter
from pathlib import Path

import click

from bench.common import CORPORA, print_table
from postsift.engine.checks import (
    allowed,
    authentication,
    evidence,
    forgery,
    impersonation,
    look_alikes,
)
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import contacts_made, resembles_known_domain
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.mail.addresses import domain_of, organisation, split_mailboxes
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.mail.message import read_head
from postsift.engine.policy.load import parse_policy
from postsift.engine.reasons import is_hard
from postsift.engine.verdict import Envelope

POLICY = '[dns]\nenabled = false\n[authentication]\ntrusted_verifier = "recorded.invalid"\n'
PEOPLE = '[site.people]\n"Alex Example" = []\n'
CHECKS = allowed, forgery, impersonation, look_alikes, evidence
STEPS = [step.run for check in CHECKS for step in check.CHECK.steps.values()]


def judged(heads, policy, contacts):
    """The reasons of each message, and the milliseconds of CPU a message."""
    policy, feedback, contexts = parse_policy(policy, Path()), Feedback(contacts=contacts), []
    for head in heads:
        recipients = tuple(split_mailboxes(head.first(b"to"))[1][:1])
        context = Context(
            Envelope("203.0.113.9", "", None, recipients), head, policy, None, feedback
        )
        authentication.verify(context)
        context.message  # noqa: B018
        authentication.weigh(context)
        contexts.append(context)
    started = time.process_time()
    for context in contexts:
        for step in STEPS:
            step(context)
    return [each.reasons for each in contexts], (time.process_time() - started) * 1000 / len(heads)


def mistaken_for_each_other(heads):
    owners = {organisation(domain_of(head.author)) for head in heads} - {""}
    keys = {
        owner: contacts_made(
            Envelope(sender="a", recipients=(f"a@{owner}",), login="a"), read_head(b"")
        )
        for owner in owners
    }
    counts = Counter(key for each in keys.values() for key in each)
    known, mistaken = set(counts), 0
    for owner, own in keys.items():
        only_its_own = {key for key in own if counts[key] == 1}
        known -= only_its_own
        mistaken += resembles_known_domain(known, owner)
        known |= only_its_own
    return mistaken, len(owners)


@click.command()
@CORPORA
def main(corpora):
    stored = read_paths(sorted(corpora.glob("**/*ham.mbox*")))
    heads = [read_head(each.raw[: read_head(each.raw).body_start]) for each in stored]
    heads = [head for head in heads if head.author]
    names = {key for head in heads for key in contacts_made(Envelope(sender="a"), head, True)}
    reasons, cost = judged(heads, POLICY + PEOPLE, names)
    counts = Counter((r.code, is_hard(r)) for each in reasons for r in each)
    print_table(["Code", "Hard", f"Of {len(heads)}"], sorted((*k, n) for k, n in counts.items()))
    print(f"With people and {len(names)} learnt names: {cost:.3f} ms a message")
    print(f"With neither: {judged(heads, POLICY, set())[1]:.3f} ms")
    print(
        "Domains that resemble another sender's: {} of {}".format(*mistaken_for_each_other(heads))
    )


if __name__ == "__main__":
    main()
