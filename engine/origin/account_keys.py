"""Hides the account keys that paid blocklists put into their zone names."""

import re

from postsift.engine.mail.addresses import organisation
from postsift.engine.origin.known_lists import find_known

_HIDDEN = "***"
# No key can be told by its looks, so a label is shown only if it looks like part of a list's name.
_LIST_WORD = re.compile(
    r"(?:[a-z]{0,4}|[a-z]{1,4}[bw]l|d?black|d?white|combined|dynamic|exploit|fresh|hostkarma|multi"
    r"|noptr|score|spamsources|truncate)(?:-?[0-9]{1,2})?|-?[0-9]{1,3}",
    re.IGNORECASE,
)
_LIKE_A_KEY = re.compile(r"(?=[a-z-]*[0-9])[a-z0-9-]{20,}|[a-z0-9]{24,}", re.IGNORECASE)
_NAME = re.compile(r"[\w.-]+")


def public_name(zone: str) -> str:
    """The zone as it may stand in a reason, a header or a log."""
    if known := find_known(zone.lower().rstrip(".")):
        return known[1]
    labels = zone.split(".")
    name = ".".join(filter(None, labels)).lower()
    owner = organisation(name).split(".") if "." in name else []
    return ".".join(
        label
        if _LIST_WORD.fullmatch(label) or (label.lower() in owner and not _LIKE_A_KEY.match(label))
        else _HIDDEN
        for label in labels
    )


def hide_keys(text: str, is_about_zones: bool = False) -> str:
    """For a value that an admin typed, perhaps wrongly, or under the wrong setting."""

    def hide(found: re.Match[str]) -> str:
        name = found[0]
        if known := find_known(name.lower().rstrip(".")):
            return name if len(name.rstrip(".")) == len(known[1]) else f"{_HIDDEN}.{known[1]}"
        has_key = name.count(".") > 1 and any(map(_LIKE_A_KEY.fullmatch, name.split(".")))
        return public_name(name) if is_about_zones or has_key else name

    return _NAME.sub(hide, text)
