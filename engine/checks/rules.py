"""The admin's own rules. Each gives a reason under its own name, with points or an action."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context, Recollection, Ruling
from postsift.engine.mail.decode import header_text
from postsift.engine.mail.limits import HEADER_BYTES
from postsift.engine.mail.message import Message
from postsift.engine.reasons import Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import setting

CHECK = Check("rules", needs=Needs.TEXT)
_FIELDS_OF_A_NAME = 50


@dataclass(frozen=True)
class Rule:
    """Your own rules, one `[[rules]]` table each. All of a rule's patterns must match, anywhere
    in the value and in any letter case. Rules do not see mail that the lists have decided."""

    name: str = setting(
        "",
        values.text("letters, digits, - and _", r"[A-Za-z0-9_-]{1,40}"),
        "Required. Stands in the log and in `X-Spam-Status`.",
    )
    headers: tuple[tuple[bytes, Any], ...] = setting(
        (), values.HEADER_PATTERNS, "For example `{ X-Mailer = 'bulk' }`. Values are decoded."
    )
    subject: Any = setting(None, values.PATTERN, "Matched against the decoded subject.")
    text: Any = setting(None, values.PATTERN, "Matched against the text that a reader sees.")
    link_domain: Any = setting(None, values.PATTERN, "Matched against the host of each link.")
    attachment_name: Any = setting(None, values.PATTERN, "Matched against each file name.")
    attachment_type: Any = setting(None, values.PATTERN, "Matched against each declared type.")
    points: float = setting(0.0, values.number(), "Added to the score.")
    action: Literal["accept", "tag", "quarantine", "reject"] | None = setting(
        None,
        values.choice("accept", "tag", "quarantine", "reject"),
        "Decides whatever the score is. The first matching rule with an action wins.",
    )

    @property
    def conditions(self) -> tuple[object, ...]:
        """Equal for two rules of one name that match the same mail."""
        patterns = self.subject, self.text, self.link_domain, self.attachment_name
        own = [each and each.pattern for each in (*patterns, self.attachment_type)]
        return self.name, *own, *((name, each.pattern) for name, each in self.headers)


class Rules(tuple[Rule, ...]):
    """The `[[rules]]` tables, in their order."""


@CHECK.at(Phase.BODY)
def apply_rules(context: Context) -> None:
    for rule in context.policy[Rules]:
        context.clock.check()
        if _matches(rule, context.message):
            _apply(rule, context)


@CHECK.recalls
def apply_those_that_matched(context: Context, recollection: Recollection) -> None:
    matched = {reason.code for reason in recollection.reasons}
    for rule in context.policy[Rules]:
        if rule.name in matched:
            _apply(rule, context)


def _apply(rule: Rule, context: Context) -> None:
    effect = f", which says {rule.action}" if rule.action else ""
    context.reasons.append(Reason(rule.name, f"matches the rule {rule.name}{effect}", rule.points))
    if rule.action and not context.ruling:
        context.ruling = Ruling(rule.action, "rule")


def _matches(rule: Rule, message: Message) -> bool:
    tests: list[tuple[Any, Iterable[str]]] = [
        (rule.subject, [message.subject]),
        (rule.text, (" ".join(text.split()) for text in [message.text])),
        (rule.link_domain, (link.host for link in message.links)),
        (rule.attachment_name, (attachment.name for attachment in message.attachments)),
        (rule.attachment_type, (attachment.media_type for attachment in message.attachments)),
    ]
    for name, pattern in rule.headers:
        fields = message.head.by_name.get(name, [])[:_FIELDS_OF_A_NAME]
        tests.append((pattern, (header_text(v[:HEADER_BYTES], message.charset) for v in fields)))
    return all(
        any(pattern.search(value.encode(errors="replace")) for value in candidates)
        for pattern, candidates in tests
        if pattern
    )
