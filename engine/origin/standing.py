"""Whether the lists make a sender trusted, a spammer or unknown. docs/origin.md has the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from postsift.engine.networks import Network
from postsift.engine.origin.globs import is_glob
from postsift.engine.origin.lists import EntryList, Key, best_match
from postsift.engine.reasons import Reason, register
from postsift.engine.verdict import Proof

ALLOWED = register("ALLOWED", "An allow entry counts. The score is -100.", "lists")
BLOCKED = register("BLOCKED", "A block entry counts. The score is 100.", "lists")
ALLOW_UNPROVEN = register(
    "ALLOW_UNPROVEN", "An allow entry matches a sender that is not authenticated.", "lists"
)


class Identity(NamedTuple):
    role: str
    who: Key | None
    proof: Proof


@dataclass(frozen=True)
class Lists:
    """The lists of the site, of one recipient domain, or of one recipient."""

    allow: tuple[EntryList, ...] = ()
    allow_unverified: tuple[EntryList, ...] = ()
    block: tuple[EntryList, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.allow or self.allow_unverified or self.block)


class Standing(NamedTuple):
    kind: Literal["trusted", "spammer", "unknown"]
    reasons: tuple[Reason, ...] = ()
    # An allow entry matched, and only a DNS failure kept it from counting.
    in_doubt: bool = False
    # The lists that decided.
    scope: Lists | None = None


UNKNOWN = Standing("unknown")


def standing(scopes: Sequence[Lists], identities: Sequence[Identity]) -> Standing:
    """The first scope with an entry that counts decides; in it a block on any identity wins."""
    notes: list[Reason] = []
    in_doubt = False
    for lists in scopes:
        allowed = blocked = None
        for role, who, proof in identities:
            block = best_match(lists.block, who)
            for entries, verify in ((lists.allow_unverified, False), (lists.allow, True)):
                allow = best_match(entries, who)
                if not allow or (block and block.precision >= allow.precision):
                    continue
                text = f"{role} {who} matches allow entry {allow}"
                if not verify or proof == "proven" or isinstance(who, Network):
                    allowed, block = allowed or ALLOWED.because(text), None
                    break
                in_doubt |= proof == "dns-failed"
                cause = "DNS failed" if proof == "dns-failed" else "neither SPF nor DKIM proves it"
                notes.append(ALLOW_UNPROVEN.because(f"{text}, but is not authenticated: {cause}"))
            if block and not blocked:
                blocked = BLOCKED.because(f"{role} {who} matches block entry {block}")
        if blocked:
            return Standing("spammer", (blocked, *notes), in_doubt, lists)
        if allowed:
            return Standing("trusted", (allowed,), scope=lists)
    return Standing("unknown", tuple(notes), in_doubt)


def is_blocked_by_envelope(
    scopes: Sequence[Lists], client: Network | None, sender: str
) -> Reason | None:
    """A block that nothing in the message itself could lift, so that it can be given at RCPT."""
    identities = [Identity("client", client, "proven"), Identity("sender", sender, "proven")]
    for lists in scopes:
        found = standing([lists], identities)
        if found.kind == "spammer":
            return found.reasons[0]
        if lists.allow or lists.allow_unverified:
            return None
    return None


def blocked_address(scopes: Sequence[Lists], names: Sequence[tuple[str, str]]) -> Reason | None:
    """A block entry for one of these very addresses, each given with its role."""
    for lists in scopes:
        for role, address in names:
            block = best_match(lists.block, address)
            if block and "@" in block.entry and not is_glob(block.entry):
                return BLOCKED.because(f"{role} {address} matches block entry {block}")
    return None
