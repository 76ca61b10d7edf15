"""A mailbox user's own mail and lists. Nothing here names another recipient, or gives reasons."""

from datetime import datetime
from typing import Annotated, Self

import msgspec

from postsift.engine.origin.listed import ListName
from postsift.engine.site.deeds import Done
from postsift.engine.site.mailbox import Mailbox
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.held import Held
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.operations.audit import Undoing
from postsift.web.operations.lists import EntryText
from postsift.web.operations.messages import Ids, Label, One, moment
from postsift.web.operations.quarantine import Learns, Skip, Wait
from postsift.web.preview import Content, Preview, content_of, preview_of

_SHOWN = 100
TheList = Annotated[ListName, about("The list.")]


class Letter(msgspec.Struct, rename={"author": "from"}):
    id: str
    time: datetime
    author: str
    subject: str
    state: str

    @classmethod
    def held(cls, message: Held) -> Self:
        author, state = message.author or message.sender, message.copies[0].state
        return cls(message.id, moment(message.time), author, message.subject, state)

    @classmethod
    def tagged(cls, entry: HistoryEntry) -> Self:
        return cls(
            entry.name, moment(entry.time), entry.author or entry.sender, entry.subject, "tag"
        )


class OwnEntry(msgspec.Struct):
    list: ListName | None
    entry: str
    time: datetime


class OwnMail(msgspec.Struct):
    """For older held mail, pass `next` as `skip`."""

    address: str
    held: list[Letter]
    next: int | None
    tagged: list[Letter]
    entries: list[OwnEntry]


class OpenedLetter(msgspec.Struct):
    message: Letter
    content: Content | None


class Skipping(Asked):
    skip: Skip = 0


class OwnDeleting(Asked):
    ids: Ids
    learn: Learns = False


class OwnReleasing(OwnDeleting):
    wait: Wait = 0


class Reporting(Asked):
    ids: Ids
    label: Label


class OwnListing(Asked):
    ids: Ids
    list: TheList


class OwnRemoving(Asked):
    entry: EntryText


class OwnAdding(OwnRemoving):
    list: TheList


@operation("GET", "/my")
def my_mail(visit: Visit, asked: Skipping) -> OwnMail:
    """The user's held mail, their latest tagged mail, and their lists."""
    mailbox = _mailbox(visit)
    return OwnMail(
        mailbox.address,
        list(map(Letter.held, mailbox.held(_SHOWN, asked.skip))),
        asked.skip + _SHOWN if mailbox.held(_SHOWN, asked.skip + _SHOWN) else None,
        list(map(Letter.tagged, mailbox.tagged(_SHOWN))),
        [OwnEntry(each.list, each.entry, moment(each.time)) for each in mailbox.listed()],
    )


@operation("GET", "/my/held/<id>")
def my_message(visit: Visit, asked: One) -> OpenedLetter:
    """One of their held messages."""
    message, raw = _mailbox(visit).shown(asked.id)
    return OpenedLetter(Letter.held(message), content_of(raw) if raw else None)


@operation("GET", "/my/held/<id>/preview")
def my_preview(visit: Visit, asked: One) -> Preview:
    """Its HTML, made harmless."""
    return preview_of(_mailbox(visit).shown(asked.id).raw)


@operation("POST", "/my/release")
def my_release(visit: Visit, asked: OwnReleasing) -> Done:
    """Delivers their copy of held mail."""
    ids = _mailbox(visit).held_ids(asked.ids)
    return visit.deeds.release(ids, asked.wait, asked.learn, visit.actor.mailbox)


@operation("POST", "/my/delete")
def my_delete(visit: Visit, asked: OwnDeleting) -> Done:
    """Deletes their copy of held mail."""
    return visit.deeds.delete(_mailbox(visit).held_ids(asked.ids), asked.learn, visit.actor.mailbox)


@operation("POST", "/my/report")
def my_report(visit: Visit, asked: Reporting) -> Done:
    """Says what tagged mail is, for this user."""
    entries = list(map(_mailbox(visit).entry, asked.ids))
    return visit.deeds.learn(entries, asked.label == "spam", visit.actor.mailbox)


@operation("POST", "/my/senders")
def my_senders(visit: Visit, asked: OwnListing) -> Done:
    """Allows or blocks the senders of their held or tagged mail, for this user."""
    mailbox = _mailbox(visit)
    found = (
        mailbox.entry(name) if "/" in name else mailbox.shown(name).message for name in asked.ids
    )
    senders = [each.author or each.sender for each in found]
    return visit.deeds.list_senders(senders, asked.list, "address", mailbox.address)


@operation("POST", "/my/lists/add")
def my_add_entry(visit: Visit, asked: OwnAdding) -> Done:
    """Adds an address or a domain to one of their lists."""
    return visit.deeds.put_in_list([asked.entry], asked.list, visit.actor.mailbox)


@operation("POST", "/my/lists/remove")
def my_remove_entry(visit: Visit, asked: OwnRemoving) -> Done:
    """Removes an entry from their lists."""
    return visit.deeds.put_in_list([asked.entry], None, visit.actor.mailbox)


@operation("POST", "/my/undo")
def my_undo(visit: Visit, asked: Undoing) -> Done:
    """Takes one of their own deeds back."""
    return visit.deeds.undo(asked.id)


def _mailbox(visit: Visit) -> Mailbox:
    return visit.site.mailbox_of(visit.actor.mailbox)
