"""Addresses and domains in the one form in which they are compared."""

import re
from functools import cache, lru_cache
from typing import Any

import idna

# Quoted names, encoded words and comments come first, so that no address is taken from inside one.
_TOKEN = re.compile(
    rb"""(?P<bare>(?:"[^"]*"|[^\s<>(),;:"@?]+)@[^\s<>(),;:"@]+)"""
    rb"""|"[^"]*"|=\?[^?\s]+\?[bBqQ]\?[^?]*\?=|\([^()]*\)"""
    rb"""|<(?P<angled>[^<>]*)>|(?P<comma>,)|[^\s<>(),;:"]+"""
)
_ESCAPED = re.compile(rb"\\[\\\"()]")
_NOT_OF_THE_ADDRESS = re.compile(rb"\([^()]*\)|\s")
# Nearly all mail has this form, which needs no tokens.
_USUAL = re.compile(rb"""(\s*"[^"\\]*"\s*|[\w .'-]*)<([^\s<>()]+)>\s*""")


def split_mailboxes(value: bytes) -> tuple[bytes, list[str]]:
    """The first display name, still encoded, and every address of an address header."""
    if usual := _USUAL.fullmatch(value):
        return usual[1].strip().strip(b'"'), [usual[2].decode(errors="replace").lower()]
    value = b" ".join(_ESCAPED.sub(b"'", value).split()).replace(b" @", b"@").replace(b"@ ", b"@")
    name = None
    addresses: list[bytes] = []
    bare: list[bytes] = []
    angled: list[bytes] = []
    for token in _TOKEN.finditer(value + b","):
        if token.lastgroup == "bare":
            bare.append(token["bare"])
        elif token.lastgroup == "angled" and b"@" in token["angled"]:
            angled.append(_NOT_OF_THE_ADDRESS.sub(b"", token["angled"]))
            name = value[: token.start()] if name is None else name
        elif token.lastgroup == "comma":
            # Beside an address in angle brackets, a bare one is only a display name.
            addresses += angled or bare
            bare, angled = [], []
    decoded = dict.fromkeys(address.decode(errors="replace").lower() for address in addresses)
    return (name or b"").strip().strip(b'"'), list(decoded)


@lru_cache(maxsize=4096)
def canonical_domain(domain: str) -> str:
    """Lower case, no final dot, and the xn-- form of an international name (IDNA 2008)."""
    domain = domain.lower().rstrip(".")
    if domain.isascii():
        return domain
    try:
        return idna.encode(domain, uts46=True).decode()
    except UnicodeError:
        return domain


def bare_address(address: str) -> str:
    """As it was written, but without brackets or source route; empty for `<>`."""
    address = address.strip().removeprefix("<").removesuffix(">")
    if address.startswith("@") and "@" in address.partition(":")[2]:  # a source route
        return address.partition(":")[2]
    return address


def canonical_address(address: str) -> str:
    """An envelope or header address, bare and in lower case."""
    address = bare_address(address)
    local, at, domain = address.rpartition("@")
    if not at:
        return address.lower()
    return local.strip('"').lower() + "@" + canonical_domain(domain[:1000])


def domain_of(address: str) -> str:
    _, at, domain = address.rpartition("@")
    return canonical_domain(domain[:1000]) if at else ""


@lru_cache(maxsize=4096)
def organisation(domain: str) -> str:
    """The registered domain: example.co.uk for mail.example.co.uk."""
    return _public_suffixes().privatesuffix(domain) or domain


def has_public_suffix(domain: str) -> bool:
    """Whether the name ends in a top-level domain that exists, or that is kept for examples."""
    name, _, ending = domain.rpartition(".")
    return bool(name) and _is_top_level(ending[:64])


@lru_cache(maxsize=1024)
def _is_top_level(ending: str) -> bool:
    known = _public_suffixes().publicsuffix(f"a.co.{ending}", accept_unknown=False)
    return bool(known) or ending in ("example", "test")


@cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
