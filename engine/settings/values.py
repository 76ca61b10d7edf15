"""The kinds of value that a setting can have."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from postsift.engine.endpoints import split_host_port
from postsift.engine.networks import parse_ip, parse_network
from postsift.engine.origin.lists import ENTRY_FORMS, parse_entry


class Kind(NamedTuple):
    """`convert` raises ValueError, with a text if `allowed` does not say enough."""

    allowed: str
    convert: Callable[[Any], Any]
    is_list: bool = False


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def number(low: float = -math.inf, high: float = math.inf) -> Kind:
    def convert(value: Any) -> float:
        _require(type(value) in (int, float) and math.isfinite(value) and low <= value <= high)
        return float(value)

    return Kind(
        "a number" + (f" from {low:,.10g} to {high:,.10g}" if high < math.inf else ""), convert
    )


def whole_number(low: int, high: int) -> Kind:
    def convert(value: Any) -> int:
        _require(type(value) is int and low <= value <= high)
        return int(value)

    return Kind(f"a whole number from {low} to {high}", convert)


def choice(*words: str) -> Kind:
    def convert(value: Any) -> str:
        _require(isinstance(value, str) and value.lower() in words)
        return str(value).lower()

    return Kind(" or ".join(f'"{word}"' for word in words), convert)


def text(allowed: str, pattern: str, lower: bool = False) -> Kind:
    def convert(value: Any) -> str:
        _require(isinstance(value, str) and re.fullmatch(pattern, value))
        return str(value.lower().rstrip(".") if lower else value)

    return Kind(allowed, convert)


def list_of(kind: Kind) -> Kind:
    return Kind(f"a list, each {kind.allowed}", kind.convert, is_list=True)


def one_or_more(kind: Kind) -> Kind:
    def convert(value: Any) -> tuple[Any, ...]:
        return tuple(map(kind.convert, value if isinstance(value, list) else [value]))

    return Kind(f"{kind.allowed}, or a list of such", convert)


def or_false(kind: Kind) -> Kind:
    """False stands for no limit."""
    return Kind(f"{kind.allowed}, or false", lambda v: math.inf if v is False else kind.convert(v))


def _checked_by(allowed: str, check: Callable[[str], object]) -> Kind:
    def convert(value: Any) -> str:
        _require(isinstance(value, str) and check(value.strip()))
        return str(value).strip()

    return Kind(allowed, convert)


def _is_server(value: str) -> object:
    host = split_host_port(value, 25)[0]
    return parse_ip(host) or re.fullmatch(r"(?![\d.]+$)[\w.-]+", host, re.ASCII)


def _flag(value: Any) -> bool:
    _require(isinstance(value, bool))
    return bool(value)


def compile_pattern(value: Any) -> Any:
    import re2

    _require(isinstance(value, str) and value)
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    options.never_capture = True
    # Text pasted from a Mac's file name or a PDF has its accents apart from their letters.
    if (composed := unicodedata.normalize("NFC", value)) != value:
        value = f"(?:{value})|(?:{composed})"
    try:
        return re2.compile(value, options)
    except re2.error as error:
        raise ValueError(f"RE2 says {error.args[0].decode(errors='replace')}") from error


def _header_patterns(value: Any) -> tuple[tuple[bytes, Any], ...]:
    _require(isinstance(value, dict) and all(re.fullmatch("[!-9;-~]+", name) for name in value))
    return tuple((name.lower().encode(), compile_pattern(p)) for name, p in value.items())


FLAG = Kind("true or false", _flag)
THRESHOLD = Kind("points or false", lambda v: math.inf if v is False else number().convert(v))
LIMIT = or_false(whole_number(1, 10_000_000))
HOST_NAME = text("a host name", r"[A-Za-z0-9_.-]*", lower=True)
DOMAINS = list_of(text("a domain", r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)+\.?", lower=True))
ENTRIES = list_of(_checked_by(ENTRY_FORMS, parse_entry))
NETWORKS = list_of(_checked_by("an IP address or a CIDR network", parse_network))
FILES = list_of(text("a file name", r"[^\0]+"))
SERVERS = list_of(_checked_by('"IP:PORT"', lambda value: parse_ip(split_host_port(value, 53)[0])))
SMTP_SERVER = _checked_by('"HOST:PORT"', _is_server)
MAILBOX_PART = r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+"
MAILBOX = text("an address or a local name", rf"{MAILBOX_PART}(@{MAILBOX_PART})?")
PATTERN = Kind("an RE2 pattern", compile_pattern)
HEADER_PATTERNS = Kind("a table of header names and RE2 patterns", _header_patterns)
