"""Links and their hosts. Nothing is ever fetched."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from ada_url import parse_url

from postsift.engine.mail.addresses import has_public_suffix
from postsift.engine.mail.budget import Budget
from postsift.engine.mail.limits import LINKS
from postsift.engine.mail.transfer import undo_transfer_encoding

TARGET_CHARS = 2000
# DNS takes no longer ones, and Punycode costs the square of their length.
_HOST_CHARS, _LABEL_CHARS = 260, 70
_LONG_LABEL = re.compile(rf"(?<![^.。．｡])[^.。．｡]{{{_LABEL_CHARS}}}")
_PORT = re.compile(r":\d*+\Z")
_DOTTED_QUAD = re.compile(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")
_OUTER_SPACE = "".join(map(chr, range(33))) + "\xa0"
_USUAL = re.compile(r"https?://([a-z0-9.-]{1,253})(?:[/?#]|\Z)")
# Browsers take backslashes for slashes, and the host follows the last @ of the authority.
_AUTHORITY = re.compile(r"(?:((?:https?|ftp):[/\\]*|file:[/\\]{2}|[/\\]{2,}))?([^/\\?#]*)", re.I)
_IGNORED_IN_HOSTS = re.compile(
    "[\xad\u034f\u180b-\u180d\u200b-\u200d\u2060\u2064\ufe00-\ufe0f\ufeff]+"
)
_REST = r"""[^\s<>"'\])]{1,2000}"""
# Each alternative is found by its punctuation, which is much quicker than trying every letter.
_IN_TEXT = re.compile(
    rf"[:.](?:(?<=:)//(?P<scheme>{_REST})|(?<=[wW]{{3}}\.)(?P<www>{_REST})"
    rf"|(?<=[A-Za-z0-9]\.)(?:(?P<path>[A-Za-z]{{2,24}}+(?::\d{{2,5}})?/(?:{_REST})?)"
    r"|(?P<bare>[a-z]{2,24}+|[A-Z]{2,24}+)(?!\.?[A-Za-z0-9_]|[@(=+-])))"
)
# Top-level domains too, but without a path they end the name of a file.
_FILE_ENDINGS = frozenset("ac am java md mo mov pl pm ps py rs sh so tf zip".split())
_SCHEME_BEFORE = re.compile(r"(?:https?|ftp)\Z", re.IGNORECASE)
_NAME_BEFORE = re.compile(r"(?:[a-z0-9-]{1,63}\.){0,8}[a-z0-9-]{1,63}(?![\w@/\\.-])", re.IGNORECASE)
_AFTER_THE_HOST = re.compile(r"[^\w.:%@\[。-].*")
_INNER = re.compile(
    r"(?:https?(?::|%(?:25){0,2}3a)(?:[/\\]|%(?:25){0,2}2f)|(?<==)(?:www\.|//|%2f%2f|%[46]8%[57]4))[^&\s]*"
    r"|(?:/amp/(?>s/)?+|\.ampproject\.org/[cv]/(?>s/)?+|(?:/url|/redirect)\?q=|[?&]url=)"
    r"(?P<bare>[\w-]++\.[^&\s]+)|(?P<proofpoint>https?-3a__[^&\s]+)"
    r"|(?P<base64>(?-i:aHR0c)[\w+-]+)",
    re.IGNORECASE,
)
_SIGNS_OF_AN_INNER = (
    "ttp", "TTP", "aHR0c", "/amp/", "=www.", "=//", "=%", "?q=", "url=", "ampproject", "translate",
)  # fmt: skip
_TRANSLATOR = ".translate.goog"
_WRAPPINGS = 4
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Link(NamedTuple):
    target: str
    shown: str
    host: str


def link_to(target: str, shown: str = "") -> Link:
    target = target.strip(_OUTER_SPACE)
    if "\n" in target or "\t" in target or "\r" in target:
        target = target.replace("\n", "").replace("\t", "").replace("\r", "")
    return Link(target[:TARGET_CHARS], shown, host_of(target))


def host_of(url: str) -> str:
    """Where a click leads, by the WHATWG URL standard: in ASCII, and an IPv4 address with dots."""
    if usual := _USUAL.match(url):
        return _parsed_host(usual[1])
    found = _AUTHORITY.match(url)
    assert found  # every part of the pattern is optional
    has_scheme, authority = found.groups()
    if not has_scheme and ("@" in authority or "." not in authority):
        return ""
    authority = _PORT.sub("", authority.rpartition("@")[2])
    if len(authority) > _LABEL_CHARS:
        authority = _IGNORED_IN_HOSTS.sub("", unquote(authority[:20_000]))
    is_too_long = len(authority) > _HOST_CHARS or _LONG_LABEL.search(authority)
    host = "" if is_too_long else _parsed_host(authority)
    # Outlook opens a bare host name as a web address, but index.html is no host.
    is_host = has_scheme or host.startswith("www.") or _DOTTED_QUAD.fullmatch(authority)
    return host if is_host or has_public_suffix(host) else ""


@lru_cache(maxsize=4096)
def _parsed_host(authority: str) -> str:
    try:
        return parse_url(f"http://{authority}", ("hostname",))["hostname"].rstrip(".")
    except ValueError:
        return ""


def links_in_text(text: str, budget: Budget | None = None) -> list[Link]:
    """The addresses that are written out, which clients make into links."""
    links, budget = [], budget or Budget()
    for found in islice(_IN_TEXT.finditer(text), max(budget.links, 0)):
        budget.links -= 1
        at = found.start()
        if found.lastgroup == "www":
            start = "www" if text[at - 3 : at].islower() else text[at - 3 : at]
        elif found.lastgroup == "scheme":
            scheme = _SCHEME_BEFORE.search(text, max(at - 5, 0), at)
            start = scheme[0] if scheme else ""
        elif found.lastgroup == "bare" and not _ends_a_host(found["bare"].lower()):
            continue
        else:
            name = _NAME_BEFORE.match(text[max(at - 254, 0) : at][::-1])
            start = name[0][::-1] if name else ""
        url = start and (start + found[0]).rstrip(".,;:!?")
        if url and ((host := _host_in_text(url)) or found.lastgroup in ("scheme", "www")):
            links.append(Link(url, url, host))
    return links


def _ends_a_host(ending: str) -> bool:
    return ending not in _FILE_ENDINGS and has_public_suffix(f"a.{ending}")


def _host_in_text(url: str) -> str:
    """Punctuation ends a host, though the URL standard allows much of it there."""
    if usual := _USUAL.match(url):
        return _parsed_host(usual[1])
    scheme, slashes, rest = url.partition("://") if "://" in url[:8] else ("", "", url)
    return host_of(scheme + slashes + _AFTER_THE_HOST.sub("", _IGNORED_IN_HOSTS.sub("", rest)))


def with_inner_links(links: list[Link]) -> list[Link]:
    """The links, and after them the places to which wrappers and redirectors among them lead."""
    links = _within_limit(links)
    hosts = {link.host for link in links}
    inner, outer = [], list({link.target: link for link in links if link.host}.values())
    for _ in range(_WRAPPINGS):
        tails = "\n".join([link.target[8:] for link in outer])
        if not any(map(tails.__contains__, _SIGNS_OF_AN_INNER)):
            break
        outer = [link_to(url) for url in dict.fromkeys(islice(_unwrapped(outer), LINKS))]
        inner += outer
    for link in inner:
        if link.host and link.host not in hosts and len(links) < LINKS:
            hosts.add(link.host)
            links.append(link)
    return links


def _unwrapped(links: list[Link]) -> Iterator[str]:
    for link in links:
        if link.host.endswith(_TRANSLATOR):  # it writes a dot as a hyphen, and a hyphen as two
            pieces = link.host.removesuffix(_TRANSLATOR).split("--")
            yield "-".join(piece.replace("-", ".") for piece in pieces)
        tail = link.target[8:]
        if not any(map(tail.__contains__, _SIGNS_OF_AN_INNER)):
            continue
        for found in islice(_INNER.finditer(tail), _WRAPPINGS):
            if found.lastgroup == "base64":
                data = found[0].encode().translate(_URL_SAFE)
                yield undo_transfer_encoding(data, b"base64").decode(errors="replace")
            elif found.lastgroup == "proofpoint":
                yield unquote(found[0].replace("-", "%").replace("_", "/"))
            else:
                url = found["bare"] or found[0].partition("__;")[0]
                for _ in range(3):
                    url = url if "/" in url[:12] else unquote(url)
                yield url


def _within_limit(links: Iterable[Link]) -> list[Link]:
    """Half of the room is kept for new hosts, so that repeats cannot crowd one out."""
    rest = iter(links)
    kept = list(islice(rest, LINKS // 2))
    hosts = {"", *(link.host for link in kept)}
    later = {link.host: link for link in rest if link.host not in hosts}
    return kept + list(later.values())[-(LINKS // 2 - 100) :]
