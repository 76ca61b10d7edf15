"""Tells the folders of a mailbox that hold no good mail, by what mail clients call them."""

import re
from pathlib import PurePath

_DISCARDED = re.compile(
    r"(?:junk|spam|bulk)(?:[ _-]?(?:e-?)?mail)?|trash|bin|deleted(?: items| messages)?|quarantine"
    r"|papierkorb|gelöschte (?:elemente|objekte)|spamverdacht|unerwünscht"
    r"|corbeille|éléments supprimés|(?:courrier )?indésirables?|pourriels?"
    r"|papelera|elementos eliminados|(?:correo )?no deseado"
    r"|lixeira|lixo(?: eletrônico)?|itens excluídos"
    r"|cestino|posta (?:eliminata|indesiderata)"
    r"|prullenbak|verwijderde items|ongewenste e-mail|kosz|skräppost|papperskorg"
    r"|спам|корзина|удаленные|нежелательная почта|迷惑メール|ゴミ箱|垃圾邮件|已删除邮件"
)
_IMAP_UTF_7 = re.compile(r"&([A-Za-z0-9+,]+)-")
_MAILBOX_ENDING = re.compile(r"\.(?:mbo?x|sbd)\b.*")
_TRASHED = re.compile(r":2,[A-Z]*T[A-Za-z]*$")


def discarded_part(path: PurePath) -> PurePath | None:
    """The Junk or Trash folder that a file lies in or is, or the file itself if it is deleted."""
    for depth, part in enumerate(path.parts, 1):
        name = _IMAP_UTF_7.sub(_decoded, part).lower()
        # Maildir++ writes a folder's whole path into one name.
        levels = name.split(".") if name.startswith(".") else [_MAILBOX_ENDING.sub("", name)]
        if any(map(_DISCARDED.fullmatch, levels)):
            return PurePath(*path.parts[:depth])
    return path if _TRASHED.search(path.name) else None


def _decoded(found: re.Match[str]) -> str:
    return f"+{found[1].replace(',', '/')}-".encode().decode("utf-7", "replace")
