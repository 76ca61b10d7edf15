"""What the recipe knows of each file of mail."""

import re
from pathlib import Path
from typing import NamedTuple

# A fold holds whole sources, so held-out mail is as new to the model as a new site's will be.
_FOLDS = (
    "sourceforge|digster|list-r-|news-archives|pretix|ckan|wordpress|apache|cwl|template-apps",
    "freedesktop|vger|fr-marketing|shop-i18n|notices|python-dev|blinux|indico|oscar|ozlabs",
    "01org|driverdev|trevor|openbmc|samehost|.",
)
# These files each join several sources, one after the other, and are cut across the folds.
_MIXED = "bounces|template-esp|template-brand|phishing|ham|spam"
_KINDS = {
    "list": "list-(?!notices)",
    "newsletter": "news-(?:digster|focus)",
    "commercial": "news-|template-|list-notices|transactional-|ham",
    "bounce": "bounces",
    "written": "written-",
    "packages": ".",
}
# The weight of a message of each kind, and into how many other languages it is put on average.
_USE = {
    "spam": (1.0, 1.0),
    "list": (1.0, 0.2),
    "newsletter": (1.0, 1.5),
    "commercial": (3.0, 1.5),
    "bounce": (1.0, 0.5),
    "written": (4.0, 8.0),
    "packages": (0.1, 0.0),
}


class Source(NamedTuple):
    is_spam: bool
    kind: str
    # -1 is never held out.
    fold: int
    importance: float
    translations: float

    @property
    def is_generated(self) -> bool:
        return self.kind in ("written", "packages")


def describe(file: Path, position: float) -> Source:
    """The source of the message at `position`, from 0 to 1, in a file."""
    is_spam = file.name.partition(".")[0].endswith("spam")
    if file.parent.parent.name in ("enron", "genspam", "spamassassin"):
        # Mail of 2000 to 2005 teaches what spam is, but says little of today's good mail.
        return Source(is_spam, "old", -1, 1.0 if is_spam else 0.3, 0.0)
    kind = next(kind for kind, names in _KINDS.items() if re.match(names, file.name))
    if kind == "written":
        importance, translations = _USE[kind]
        # Real spam is scarcest in the other languages.
        importance *= 4 if is_spam and "-en-" not in file.name else 1
        # There are fewer written spams than good messages.
        return Source(is_spam, kind, -1, importance, translations * (1.75 if is_spam else 1))
    fold = next(n for n, names in enumerate(_FOLDS) if re.search(names, file.name))
    fold = int(position * len(_FOLDS)) if re.match(_MIXED, file.name) else fold
    kind = "spam" if is_spam else kind
    return Source(is_spam, kind, fold, *_USE[kind])


def every_nth(file: Path) -> int:
    """Thins out the sources that would outnumber the rest."""
    if file.parent.parent.name == "enron":
        return 4
    # Much made-up foreign good mail teaches that foreign means good.
    return 8 if describe(file, 0).kind == "packages" else 1
