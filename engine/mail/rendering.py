"""What a part shows."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from postsift.engine.mail.links import Link

_PIECE = 500_000


@dataclass(slots=True)
class Rendering:
    # All that some client may show.
    text: str = ""
    # What styles hide.
    hidden: str = ""
    links: list[Link] = field(default_factory=list)
    images: int = 0
    # The text that every client shows, if that is much less.
    certain: str | None = None
    # What only Outlook shows.
    for_outlook: str = ""


def joined(pieces: Iterable[Rendering]) -> Rendering:
    pieces = list(pieces)
    if len(pieces) == 1:
        return pieces[0]
    certain = None
    if any(piece.certain is not None for piece in pieces):
        certain = "\n\n".join(p.text if p.certain is None else p.certain for p in pieces)
    return Rendering(
        "\n\n".join(piece.text for piece in pieces if piece.text),
        " ".join(piece.hidden for piece in pieces if piece.hidden),
        [link for piece in pieces for link in piece.links],
        sum(piece.images for piece in pieces),
        certain,
        " ".join(piece.for_outlook for piece in pieces if piece.for_outlook),
    )


def tidy(text: str) -> str:
    """One space between words, and no empty lines."""
    if len(text) > _PIECE:  # a list of all the words would take many times the memory
        cut = max(text.rfind(" ", _PIECE // 2, _PIECE), text.rfind("\n", _PIECE // 2, _PIECE))
        cut = cut if cut > 0 else _PIECE
        return f"{tidy(text[:cut])} {tidy(text[cut:])}".strip()
    return "\n".join(filter(None, [" ".join(line.split()) for line in text.split("\n") if line]))
