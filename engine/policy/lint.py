"""Finds settings that are valid but can never take effect, or that reach too far."""

from collections import defaultdict
from collections.abc import Iterator

from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.checks.greylist import GreylistSettings
from postsift.engine.networks import Network
from postsift.engine.origin.lists import EntryList, Key, best_match
from postsift.engine.origin.standing import Lists
from postsift.engine.policy.reach import overreach, own_entries
from postsift.engine.settings.fields import OFF
from postsift.engine.settings.policy import Policy

_WARNINGS = 50


def warnings(policy: Policy) -> list[str]:
    found = [*policy.warnings, *entry_warnings(policy)]
    actions = policy.actions
    for milder, harsher in (("tag", "quarantine"), ("tag", "reject"), ("quarantine", "reject")):
        if getattr(actions, harsher) <= getattr(actions, milder) < OFF:
            found.append(f"actions.{milder} never applies: actions.{harsher} is reached first")
    if actions.reject <= policy[GreylistSettings].points < OFF:
        found.append("greylist.points never applies: actions.reject is reached first")
    if policy.dns.blocklists and not policy.dns.enabled:
        found.append("dns.blocklists can never match: dns.enabled is false")
    return found


def entry_warnings(policy: Policy, only: Key | None = None) -> Iterator[str]:
    """About every list entry, or only about one."""
    own = own_entries(policy)
    for lists, name, entries in _entry_lists(policy):
        keys = entries.lines if only is None else entries.lines.keys() & {only}
        dead, far = [], defaultdict(list)
        for key in keys:
            if lists and (cause := _why_dead(policy, lists, name, key)):
                dead.append((key, f"can never match: {cause}"))
            elif fault := overreach(name, key, own):
                far[fault].append(key)
        # A downloaded list may hold thousands of one kind.
        summed = [
            (first, fault + (f" ({len(more)} more like it)" if more else ""))
            for fault, (first, *more) in far.items()
        ]
        for key, text in dead[:_WARNINGS] + summed:
            yield f"{entries.source_of(key)}: {name} entry {key} {text}"


def _entry_lists(policy: Policy) -> Iterator[tuple[Lists | None, str, EntryList]]:
    for lists in (policy.lists, *(override.lists for override in policy.overrides.values())):
        for name in ("allow", "allow_unverified", "block"):
            yield from ((lists, name, entries) for entries in getattr(lists, name))
    for name in ("skip_networks", "trusted_relays", "tell_networks"):
        yield from ((None, name, entries) for entries in getattr(policy, name))


def _why_dead(policy: Policy, lists: Lists, name: str, key: Key) -> str:
    if name != "block" and any(key in entries.lines for entries in lists.block):
        return "the same entry is blocked"
    if isinstance(key, Network):
        for setting in ("skip_networks", "trusted_relays"):
            covering = best_match(getattr(policy, setting), key)
            if covering and covering.precision <= key.prefix:
                return f"it lies within origin.{setting}"
    elif name == "allow" and not (
        policy.dns.enabled or policy[AuthenticationSettings].trusted_verifier
    ):
        return "no sender is authenticated while dns.enabled is false; see allow_unverified"
    return ""
