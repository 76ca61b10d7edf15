"""Turns an entry of the history back into something that the checks can judge."""

from dataclasses import replace

from postsift.engine.checks.rules import Rules
from postsift.engine.content.model import Model
from postsift.engine.context import Context, Recollection
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.mail.attachments.hazards import hazards_by_name
from postsift.engine.mail.links import Link
from postsift.engine.mail.message import Message, read_head, read_message
from postsift.engine.origin.standing import ALLOWED
from postsift.engine.scan import judge
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.recording import StoredText
from postsift.engine.verdict import Action, Envelope, Sender


def action_under(
    policy: Policy, entry: HistoryEntry, current: Policy, model: Model, feedback: Feedback
) -> Action | None:
    """What `policy` would have done. None if that depends on something that was not kept."""
    details, text = entry.details, entry.text
    envelope = Envelope(entry.client, details.helo, entry.sender, entry.recipients, details.login)
    message = _as_far_as_kept(text) if text else None
    head = message.head if message else read_head(b"")
    was_judged = entry.stage not in ("origin", "error")
    recollection = Recollection(
        details.sender or Sender(entry.client),
        details.reasons if was_judged else (),
        message,
        text.lesson.extract if text else None,
    )
    head = replace(head, authors=[entry.author] if entry.author else [])
    context = Context(envelope, head, policy, model, feedback, recollection=recollection)
    action = judge(context).action
    if context.is_settled or policy.actions.observe:
        return action
    tried = {(rule.conditions, rule.also_allowed) for rule in current[Rules]}
    new = [rule for rule in policy[Rules] if (rule.conditions, rule.also_allowed) not in tried]
    if not context.undecided:
        is_allowed = any(each.standing.kind == "trusted" for each in context.recipients)
        new = [rule for rule in new if is_allowed and rule.also_allowed]
    if text:
        return None if any(rule.needs_results for rule in new) else action
    was_read = was_judged and all(reason.code != ALLOWED.name for reason in details.reasons)
    is_same_site = policy[SiteSettings] == current[SiteSettings]
    return action if not new and (not context.undecided or (was_read and is_same_site)) else None


def _as_far_as_kept(text: StoredText) -> Message:
    extract = text.lesson.extract
    links = [Link("", "", domain) for domain in text.lesson.reach if not domain.startswith(".")]
    headers = read_message(extract.headers.encode("latin-1", "replace"))
    return replace(
        headers,
        subject=extract.subject,
        author_name=extract.author_name,
        text=extract.text,
        links=links,
        attachments=text.attachments,
        hazards=hazards_by_name(text.attachments),
    )
