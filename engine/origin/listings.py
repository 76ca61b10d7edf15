"""Turns the answers of DNS blocklists into points and a sentence."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from postsift.engine.origin.account_keys import hide_keys
from postsift.engine.origin.zones import Blocklist

Kind = Literal["client", "link"]

_SENTENCE = re.compile(r"(\S+) is listed by (\S+) as ([0-9]{1,3}(?:\.[0-9]{1,3}){3})")


class Hit(NamedTuple):
    subject: str
    answer: str


class Listing(NamedTuple):
    points: float
    text: str


def weigh(
    entries: Iterable[Blocklist],
    hits_in: Callable[[Blocklist], Iterable[Hit]],
    kind: Kind,
    usual_points: float,
) -> Listing | None:
    """Entries with points of their own add up. Of the others, the weightiest counts."""
    own: list[Listing] = []
    usual: list[Listing] = []
    for entry in entries:
        listings = []
        for subject, answer in hits_in(entry):
            points, meaning = entry.worth(answer, kind == "link", usual_points)
            text = f"{subject} is listed by {entry.name} as {answer}"
            listings.append(Listing(points, f"{text} ({meaning})" if meaning else text))
        (usual if entry.points is None else own).extend(_weightiest(listings))
    if not (counted := _weightiest(usual) + own):
        return None
    texts = dict.fromkeys(listing.text for listing in counted)
    return Listing(sum(listing.points for listing in counted), "; ".join(texts))


def weigh_again(
    entries: Iterable[Blocklist], text: str, kind: Kind, usual_points: float
) -> Listing | None:
    """What the answers in a stored sentence are worth under other entries."""
    stored = _SENTENCE.findall(text)
    if not stored:  # a history from before return codes were kept, or keys hidden
        start, _, zone = text.rpartition(" ")
        return Listing(usual_points, f"{start} {hide_keys(zone, is_about_zones=True)}")

    def hits_in(entry: Blocklist) -> list[Hit]:
        return [Hit(subject, answer) for subject, name, answer in stored if name == entry.name]

    return weigh(entries, hits_in, kind, usual_points)


def _weightiest(listings: list[Listing]) -> list[Listing]:
    """One, or none if none has points."""
    counting = [listing for listing in listings if listing.points]
    return sorted(counting, key=lambda listing: -abs(listing.points))[:1]
