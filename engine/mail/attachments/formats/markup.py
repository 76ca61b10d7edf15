"""HTML inside a file, read as that of a message is."""

from postsift.engine.mail.attachments.found import Shown
from postsift.engine.mail.html import render


def shown_by_html(markup: str) -> Shown:
    shown = render(markup)
    return Shown(shown.text, shown.links)
