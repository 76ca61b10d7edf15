"""Authentication results, and the header that carries them (RFC 8601)."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from postsift.engine.mail.addresses import organisation
from postsift.engine.verdict import Proof

_COMMENT = re.compile(rb"\([^()]*\)")
_ESCAPED_BRACKET = re.compile(rb"\\[\\()]")
_HOST_NAME = re.compile(r"[a-z0-9_.-]{1,253}")
DOMAIN_PROPERTY = {"spf": "smtp.mailfrom", "dkim": "header.d", "dmarc": "header.from"}

# What a domain asks for mail that fails DMARC. Empty when that is not known.
DmarcPolicy = Literal["", "none", "quarantine", "reject"]
POLICIES: dict[str, DmarcPolicy] = {"none": "none", "quarantine": "quarantine", "reject": "reject"}
_STRICTNESS = ("none", "", "quarantine", "reject")


class Result(NamedTuple):
    method: str
    outcome: str
    domain: str = ""
    # For SPF, when the sender is null.
    is_helo: bool = False
    # For a DMARC failure: the policy that applies, after sp, np, t and pct.
    policy: DmarcPolicy = ""


@dataclass(slots=True)
class Authentication:
    results: list[Result] = field(default_factory=list)
    # The ones that we worked out, rather than took from the site's verifier.
    own: list[Result] = field(default_factory=list)
    sender: Proof = "unproven"
    author: Proof = "unproven"

    @property
    def dmarc_failure(self) -> Result | None:
        """Of several From domains that fail, the one with the strictest policy."""
        failures = [result for result in self.of("dmarc") if result.outcome == "fail"]
        return max(failures, key=lambda result: _STRICTNESS.index(result.policy), default=None)

    @property
    def vouchers(self) -> set[str]:
        """The registered domains for which SPF or DKIM passes."""
        passed = (r for r in self.results if r.outcome == "pass" and r.method in ("spf", "dkim"))
        return {organisation(r.domain) for r in passed if r.domain and not r.is_helo}

    def of(self, method: str) -> list[Result]:
        return [result for result in self.results if result.method == method]

    def has(self, method: str, outcome: str) -> bool:
        return any(result.outcome == outcome for result in self.of(method))


def milder(policy: DmarcPolicy) -> DmarcPolicy:
    return "quarantine" if policy == "reject" else "none" if policy else ""


def format_header(identifier: str, results: list[Result]) -> str:
    lines = [identifier]
    for method, outcome, domain, is_helo, _ in results:
        name = "smtp.helo" if is_helo else DOMAIN_PROPERTY.get(method)
        detail = f" {name}={domain}" if name and _HOST_NAME.fullmatch(domain) else ""
        lines.append(f"{method}={outcome}{detail}")
    return ";\n\t".join(lines)


def header_identifier(value: bytes) -> str:
    """Read leniently, so that no spelling of our id escapes removal."""
    value = _ESCAPED_BRACKET.sub(b"", value)
    for _ in range(10):
        value, comments = _COMMENT.subn(b" ", value)
        if not comments:
            break
    words = value.partition(b";")[0].replace(b'"', b"").replace(b"\\", b"").split(None, 1)
    return words[0].decode("latin-1").lower().rstrip(".") if words else ""
