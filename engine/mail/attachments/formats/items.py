"""What Outlook shows of an item."""

from collections.abc import Iterator

from postsift.engine.mail import mapi
from postsift.engine.mail.attachments.formats import Read, member
from postsift.engine.mail.attachments.formats.markup import shown_by_html
from postsift.engine.mail.attachments.found import File, Shown
from postsift.engine.mail.links import links_in_text


def read_item(item: mapi.Item) -> Iterator[Read]:
    files = [each for each in item.attachments if not each.message]
    for each in files:
        yield from member(File(each.file_name, each.media_type))
    yield Shown(item.text(mapi.SUBJECT), [])
    yield None
    text, is_html = item.body()
    yield shown_by_html(text) if is_html else Shown(text, links_in_text(text))
    for each in item.attachments:
        if each.message:
            yield from read_item(each.message)
        else:
            is_signed = each.media_type == "multipart/signed"
            media_type = "message/rfc822" if is_signed else each.media_type
            yield File(each.file_name, media_type, each.data(mapi.DATA))
