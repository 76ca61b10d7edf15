"""The admin's own rules. Each gives a reason under its own name, with points or an action."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.content.fold import fold
from postsift.engine.context import Context, Recollection, Ruling
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.mail.decode import header_text
from postsift.engine.mail.limits import HEADER_BYTES
from postsift.engine.mail.names import shown_name
from postsift.engine.reasons import Reason
from postsift.engine.settings import values
from postsift.engine.settings.fields import setting

CHECK = Check("rules", needs=Needs.TEXT)
_FIELDS_OF_A_NAME = 50
_NAME = values.text("letters, digits, - and _", r"[A-Za-z0-9_-]{1,40}")
_METHODS = ("spf", "dkim", "dmarc")
_OUTCOMES = values.one_or_more(
    values.choice("pass", "fail", "softfail", "neutral", "none", "policy", "temperror", "permerror")
)


@dataclass(frozen=True)
class Conditions:
    """What a message must be like. Every one that is given must hold."""

    headers: tuple[tuple[bytes, Any], ...] = setting(
        (), values.HEADER_PATTERNS, "For example `{ X-Mailer = 'bulk' }`. Values are decoded."
    )
    subject: Any = setting(None, values.PATTERN, "Matched against the decoded subject.")
    text: Any = setting(None, values.PATTERN, "Matched against the text that a reader sees.")
    link_domain: Any = setting(None, values.PATTERN, "Matched against the host of each link.")
    attachment_name: Any = setting(None, values.PATTERN, "Matched against each file name.")
    attachment_type: Any = setting(None, values.PATTERN, "Matched against each declared type.")
    from_address: Any = setting(None, values.PATTERN, "Matched against the From address alone.")
    from_name: Any = setting(
        None,
        values.PATTERN,
        "Matched against the sender's name, as written and with accents and look-alike letters "
        "folded to plain ones.",
    )
    authenticated: bool | None = setting(
        None, values.FLAG, "Whether aligned SPF or DKIM proves the From address."
    )
    spf: tuple[str, ...] = setting((), _OUTCOMES, "SPF gave one of these. Unchecked is `none`.")
    dkim: tuple[str, ...] = setting((), _OUTCOMES, "The same for any DKIM signature.")
    dmarc: tuple[str, ...] = setting((), _OUTCOMES, "The same for DMARC.")
    reasons: tuple[str, ...] = setting(
        (),
        values.one_or_more(_NAME._replace(allowed="a code or the name of an earlier rule")),
        "The message has all of these [reasons](reasons.md).",
    )

    @property
    def asks_for_results(self) -> bool:
        return bool(self.spf or self.dkim or self.dmarc)

    @property
    def as_written(self) -> tuple[object, ...]:
        given = [getattr(self, each.name) for each in fields(Conditions) if each.name != "headers"]
        headers = [(name, each.pattern) for name, each in self.headers]
        return *(getattr(each, "pattern", each) for each in given), *headers


@dataclass(frozen=True)
class Rule(Conditions):
    """Your own rules, one `[[rules]]` table each. All of a rule's conditions must hold. A pattern
    matches anywhere in the value and in any letter case."""

    name: str = setting("", _NAME, "Required. Stands in the log and in `X-Spam-Status`.")
    # The loader reads these tables, so that it can name a mistake inside one.
    unless: tuple[Conditions, ...] = setting(
        (),
        values.Kind("a table of the conditions above, or a list of such", lambda tables: tables),
        "The rule does not match if all conditions of one such table hold.",
    )
    also_allowed: bool = setting(False, values.FLAG, "Apply it to mail that is allowed, too.")
    points: float = setting(
        0.0, values.number(), "Added to the score. From 5 on, no credit counts against them."
    )
    action: Literal["accept", "tag", "quarantine", "reject"] | None = setting(
        None,
        values.choice("accept", "tag", "quarantine", "reject"),
        "Decides whatever the score is. The first matching rule with an action wins.",
    )

    @property
    def conditions(self) -> tuple[object, ...]:
        """Equal for two rules of one name that match the same mail."""
        return self.name, self.as_written, *(each.as_written for each in self.unless)

    @cached_property
    def needs_results(self) -> bool:
        """Whether it asks for what DNS said, which a preview on the history cannot ask again."""
        return any(each.asks_for_results for each in (self, *self.unless))

    @property
    def reason(self) -> Reason:
        effect = f", which says {self.action}" if self.action else ""
        return Reason(self.name, f"matches the rule {self.name}{effect}", self.points)


class Rules(tuple[Rule, ...]):
    """The `[[rules]]` tables, in their order."""


@CHECK.at(Phase.BODY)
def apply_rules(context: Context) -> None:
    if rules := context.policy[Rules]:
        noted = [reason for each in context.undecided for reason in each.standing.reasons]
        for rule in _matching(rules, context, noted + context.reasons):
            _apply(rule, context)


@CHECK.recalls
def apply_those_that_matched(context: Context, recollection: Recollection) -> None:
    for rule in context.policy[Rules]:
        if _matched_before(rule, recollection):
            _apply(rule, context)


def matching_allowed(context: Context, reasons: Sequence[Reason]) -> list[Rule]:
    rules = [rule for rule in context.policy[Rules] if rule.also_allowed]
    return list(_matching(rules, context, reasons))


def _apply(rule: Rule, context: Context) -> None:
    context.reasons.append(rule.reason)
    if rule.action and not context.ruling:
        context.ruling = Ruling(rule.action, "rule")


def _matching(rules: Iterable[Rule], context: Context, reasons: Sequence[Reason]) -> Iterator[Rule]:
    codes, past = {reason.code for reason in reasons}, context.recollection
    for rule in rules:
        context.clock.check()
        if past and (rule.needs_results or not past.message):
            matches = _matched_before(rule, past)
        else:
            exceptions = (_hold(each, context, codes) for each in rule.unless)
            matches = _hold(rule, context, codes) and not any(exceptions)
        if matches:
            codes.add(rule.name)
            yield rule


def _matched_before(rule: Rule, past: Recollection) -> bool:
    return any(reason.code == rule.name for reason in past.reasons)


def _hold(asked: Conditions, context: Context, codes: set[str]) -> bool:
    if asked.authenticated not in (None, context.sender.author == "proven"):
        return False
    for method in _METHODS if asked.asks_for_results else ():
        outcomes = {result.outcome for result in context.authentication.of(method)} or {"none"}
        if (wanted := getattr(asked, method)) and outcomes.isdisjoint(wanted):
            return False
    return codes.issuperset(asked.reasons) and _patterns_match(asked, context)


def _patterns_match(asked: Conditions, context: Context) -> bool:
    message = context.message
    name = shown_name(message) if asked.from_name else ""
    tests: list[tuple[Any, Iterable[str]]] = [
        (asked.subject, [message.subject]),
        (asked.text, (" ".join(text.split()) for text in [message.text])),
        (asked.link_domain, (link.host for link in message.links)),
        (asked.attachment_name, (attachment.name for attachment in message.attachments)),
        (asked.attachment_type, (attachment.media_type for attachment in message.attachments)),
        (asked.from_address, map(canonical_address, context.head.authors[:_FIELDS_OF_A_NAME])),
        (asked.from_name, (" ".join(form.split()) for form in (name, fold(name)))),
    ]
    for header, pattern in asked.headers:
        found = message.head.by_name.get(header, [])[:_FIELDS_OF_A_NAME]
        tests.append((pattern, (header_text(v[:HEADER_BYTES], message.charset) for v in found)))
    return all(
        any(pattern.search(value.encode(errors="replace")) for value in candidates)
        for pattern, candidates in tests
        if pattern
    )
