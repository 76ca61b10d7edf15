"""Reads the Authentication-Results header (RFC 8601) of the site's own verifier.

Verifiers go beyond the grammar, and most give the DMARC policy in a comment, so a parser that is
strict or drops comments will not do.
"""

import re
from collections.abc import Iterator

from postsift.engine.mail.addresses import canonical_domain, organisation
from postsift.engine.origin.dmarc import applied_policy
from postsift.engine.origin.results import (
    DOMAIN_PROPERTY,
    POLICIES,
    DmarcPolicy,
    Result,
    header_identifier,
    milder,
)

_HEADERS = 20
_HEADER_BYTES = 16_000
_QUOTED = r'"(?>[^"\\]|\\.)*+"'
_UP_TO_COMMENT = re.compile(rf'(?>[^"(;]+|{_QUOTED})*+')
_BRACKET = re.compile(r"\\.|[()]")
_METHOD = re.compile(r" *([a-z0-9-]+) *(?:/ *[0-9]+ *)?= *([a-z]+)(?= |\Z)")
# The last two choices step over whatever is no property, so that none is found inside it.
_PROPERTY = re.compile(
    rf'([\w.-]++) *+=(?: (?![\w.-]++=) *+)?((?>[^ "]+|{_QUOTED})*+)|{_QUOTED}|[^ "]+'
)
_IN_COMMENT = re.compile(r"(?<![\w.])([a-z]++)=(\w+)")
# RFC 9989's name, Authentication Milter's and Microsoft's, for the policy as it was evaluated.
_EVALUATED = ("policy.dmarc", "policy.evaluated-disposition", "action")


def believed_results(values: list[bytes], verifier: str, author_domain: str) -> list[Result]:
    results = []
    for value in values[:_HEADERS]:
        if header_identifier(value[:_HEADER_BYTES]) != verifier:
            continue
        header = " ".join(value[:_HEADER_BYTES].decode(errors="replace").lower().split())
        # A result that is cut short has no end, and is left out: its domain may be cut too.
        _, *statements = [*_statements(header + ";" * (len(value) <= _HEADER_BYTES))] or [("", "")]
        for text, comments in statements:
            if method := _METHOD.match(text):
                properties = _properties(text[method.end() :])
                result = _result(method[1], method[2], properties)
                if result[:2] == ("dmarc", "fail"):
                    result = result._replace(policy=_policy(properties, comments, author_domain))
                results.append(result)
    return results


def _statements(header: str) -> Iterator[tuple[str, str]]:
    """The text before each semicolon, and its comments. An open quote or bracket ends it all."""
    text, comments, position = "", "", 0
    while (plain := _UP_TO_COMMENT.match(header, position)) and plain.end() < len(header):
        text += plain[0]
        position = plain.end()
        if header[position] == ";":
            yield text, comments
            text, comments, position = "", "", position + 1
        elif header[position] == "(" and (end := _comment_end(header, position)):
            text, comments, position = text + " ", comments + header[position:end], end
        else:
            return


def _comment_end(header: str, start: int) -> int | None:
    depth = 0
    for bracket in _BRACKET.finditer(header, start):
        depth += (bracket[0] == "(") - (bracket[0] == ")")
        if not depth:
            return bracket.end()
    return None


def _properties(text: str) -> dict[str, str]:
    """One that is given two values has none."""
    properties: dict[str, str] = {}
    for name, value in _PROPERTY.findall(text):
        value = value.strip('"')
        properties[name] = value if properties.get(name, value) == value else ""
    return properties


def _result(method: str, outcome: str, properties: dict[str, str]) -> Result:
    name = properties.get(DOMAIN_PROPERTY.get(method, "-"), "").strip("<>")
    if method == "dkim":
        name = name or properties.get("header.i", "")
    if is_helo := method == "spf" and not name:
        name = properties.get("smtp.helo", "")
    return Result(method, outcome, canonical_domain(name.rpartition("@")[2][:1000]), is_helo)


def _policy(properties: dict[str, str], comments: str, author_domain: str) -> DmarcPolicy:
    for name in _EVALUATED:
        # Microsoft writes oreject for a reject that it overrode, and pct.reject for one spared.
        value = properties.get(name, "")
        if policy := POLICIES.get(value.rpartition(".")[2].removeprefix("o")):
            return milder(policy) if value.startswith("pct.") else policy
    # Not `dis`, which is what the verifier did: OpenDMARC says none unless it is told to reject.
    tags = dict(_IN_COMMENT.findall(comments)) | properties
    tags.setdefault("p", tags.get("policy", ""))
    return applied_policy(tags, "p" if author_domain == organisation(author_domain) else "sp")
