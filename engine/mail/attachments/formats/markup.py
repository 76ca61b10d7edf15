"""HTML inside a file, read as that of a message is."""

from postsift.engine.mail.attachments.found import Shown
from postsift.engine.mail.html import render
from postsift.engine.mail.limits import HTML_TAGS
from postsift.engine.mail.links import links_in_text


def shown_by_html(markup: str) -> Shown:
    shown = render(markup, HTML_TAGS)
    return Shown(shown.text, shown.links + links_in_text(shown.text))
