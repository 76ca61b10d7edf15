"""Past verdicts: finding them, explaining one, and mending them. And a trial of new mail."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal, Self

import msgspec

from postsift.engine import reasons
from postsift.engine.clock import parse_moment
from postsift.engine.errors import PostsiftError
from postsift.engine.mail.addresses import canonical_address
from postsift.engine.networks import parse_ip
from postsift.engine.origin.listed import ListName
from postsift.engine.site.deeds import Done, Reach
from postsift.engine.site.explaining import Reading
from postsift.engine.store.entries import HistoryEntry, Outcome, Search, first_id_at
from postsift.engine.verdict import Envelope, Proof, Stage
from postsift.web.operation import Asked, Visit, about, operation
from postsift.web.spreadsheet import Table

MOST_ROWS = 200
Ids = Annotated[list[str], about("The messages' ids.", min_length=1, max_length=MOST_ROWS)]
Limit = Annotated[int, about("The most to return.", ge=1, le=MOST_ROWS)]
Label = Annotated[Literal["spam", "ham"], about("What the mail is.")]
_EXPORTED_AT_ONCE = 2000
_UNPROVEN = (
    "This entry counts only where SPF or DKIM proves the sender, and here neither did. "
    "To take them at their word, use “Allow without proof” on the message's page."
)
_COLUMNS = (
    "time action score from sender recipients subject reasons stage client host queue_id "
    "message_id id"
).split()


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds)).astimezone()


class Reason(msgspec.Struct):
    code: str
    text: str
    points: float
    # The check that gave it.
    check: str

    @classmethod
    def of(cls, reason: reasons.Reason) -> Self:
        code = reasons.CODES.get(reason.code)
        return cls(*reason, code.source if code else "rules")


class Message(msgspec.Struct, rename={"author": "from"}):
    """`sender` is the envelope's. `actions` holds each recipient's own outcome."""

    id: str
    time: datetime
    host: str
    queue_id: str
    action: Outcome
    score: float
    stage: Stage
    reasons: list[Reason]
    client: str
    helo: str
    login: str
    sender: str
    recipients: list[str]
    actions: dict[str, Outcome]
    author: str
    message_id: str
    subject: str

    @classmethod
    def of(cls, entry: HistoryEntry) -> Self:
        return cls(
            id=entry.name,
            time=moment(entry.time),
            host=entry.host,
            queue_id=entry.queue_id,
            action=entry.action,
            score=round(entry.score, 2),
            stage=entry.stage,
            reasons=list(map(Reason.of, entry.details.reasons)),
            client=entry.client,
            helo=entry.details.helo,
            login=entry.details.login,
            sender=entry.sender,
            recipients=list(entry.recipients),
            actions=entry.actions,
            author=entry.author,
            message_id=entry.message_id,
            subject=entry.subject,
        )


class Found(msgspec.Struct):
    """To go on with older messages, pass `next` as `before`."""

    messages: list[Message]
    next: str | None


class Explained(msgspec.Struct):
    """`labels` has the corrections of the message, by user; the site's has no name."""

    message: Message
    # The results of SPF, DKIM, DMARC and ARC, as in our header.
    authentication: list[str]
    proofs: dict[Literal["envelope", "from"], Proof]
    reading: Reading | None
    labels: dict[str, Literal["spam", "ham"]]
    # Its id in the quarantine, while a copy is held there.
    held: str | None


class Filters(Asked):
    sender: Annotated[str, about("Any part of the envelope sender or From.", max_length=320)] = ""
    recipient: Annotated[str, about("Any part of a recipient.", max_length=320)] = ""
    subject: Annotated[str, about("Any part of the subject.", max_length=320)] = ""
    text: Annotated[str, about("Any part of the subject, Message-ID or text.", max_length=320)] = ""
    action: Annotated[Outcome | None, about("What became of it.")] = None
    since: Annotated[str, about("Such as 12h, 2d or 2027-01-31T14:00.")] = ""
    until: Annotated[str, about("The same forms; not included.")] = ""
    queue_id: Annotated[str, about("The MTA's queue id.")] = ""
    host: Annotated[str, about("The host that judged it.")] = ""

    def search(self) -> Search:
        texts = ("sender", "recipient", "subject", "text", "queue_id", "host")
        given = {name: getattr(self, name).strip() for name in texts}
        for name, text in (("since", self.since), ("until", self.until)):
            try:
                given |= {name: first_id_at(parse_moment(text))} if text else {}
            except ValueError as error:
                raise PostsiftError(f"{name}: {error}") from None
        return Search(**given, action=self.action or "")


class Page(Filters):
    before: Annotated[str, about("The `next` of the page before.", pattern=r"^\d{0,19}\Z")] = ""
    limit: Limit = 50


class One(Asked):
    id: Annotated[str, about("The message's id, or its queue id.")]


class Teaching(Asked):
    ids: Ids
    label: Label
    user: Annotated[str, about("For this recipient, not for the site.", max_length=320)] = ""


class Listing(Asked):
    ids: Ids
    list: Annotated[ListName, about("The list.")]
    reach: Annotated[Reach, about("The From address, or its whole domain.")] = "address"
    recipient: Annotated[str, about("For this recipient or domain, not for the site.")] = ""


class Trial(Asked):
    message: Annotated[str, about("The message, with its header.")] = ""
    file: Annotated[bytes, about("Or its bytes: an upload, or base64 in JSON.")] = b""
    ip: Annotated[str, about("The client's address. Without it there is no DNS.")] = ""
    helo: Annotated[str, about("The client's HELO name.")] = ""
    sender: Annotated[str | None, about("The envelope sender.")] = None
    to: Annotated[str, about("The recipients, with commas between them.", max_length=5000)] = ""


@operation("GET", "/history")
def history(visit: Visit, asked: Page) -> Found:
    """Searches past verdicts, the newest first."""
    search = asked.search()
    search = replace(search, until=min(search.until, int(asked.before or search.until)))
    entries = visit.site.history.search(search, asked.limit + 1)
    shown = entries[: asked.limit]
    return Found(list(map(Message.of, shown)), str(shown[-1].id) if entries != shown else None)


@operation("GET", "/history.csv")
def export(visit: Visit, asked: Filters) -> Table:
    """Every verdict that matches, as CSV. A cell that could pass for a formula starts with '."""
    search, history = asked.search(), visit.site.history

    def rows(search: Search) -> Iterator[list[object]]:
        while entries := history.search(search, _EXPORTED_AT_ONCE):
            for message in map(Message.of, entries):
                cells = msgspec.to_builtins(message) | {
                    "recipients": " ".join(message.recipients),
                    "reasons": " ".join(each.code for each in message.reasons),
                }
                yield [cells[name] for name in _COLUMNS]
            search = replace(search, until=entries[-1].id)

    visit.deeds.record("export", "Exported messages as CSV.")
    return Table("history.csv", _COLUMNS, rows(search))


@operation("GET", "/history/<path:id>")
def message(visit: Visit, asked: One) -> Explained:
    """One message's way through the checks."""
    entry = visit.site.history.entry(asked.id)
    return _explained(visit, entry, visit.site.explaining.reading(entry))


@operation("POST", "/learn")
def learn(visit: Visit, asked: Teaching) -> Done:
    """Corrects verdicts."""
    entries = list(map(visit.site.history.entry, asked.ids))
    return visit.deeds.learn(entries, asked.label == "spam", canonical_address(asked.user))


@operation("POST", "/senders")
def list_senders(visit: Visit, asked: Listing) -> Done:
    """Allows or blocks the senders of messages."""
    entries = list(map(visit.site.history.entry, asked.ids))
    senders = [entry.author or entry.sender for entry in entries]
    done = visit.deeds.list_senders(senders, asked.list, asked.reach, asked.recipient)
    proofs = {entry.details.sender and entry.details.sender.author for entry in entries}
    if asked.list == "allow" and proofs != {"proven"}:
        done.warnings.insert(0, _UNPROVEN)
    return done


@operation("POST", "/try")
def trial(visit: Visit, asked: Trial) -> Explained:
    """Gives the verdict on a message. Nothing is kept or changed."""
    if not (raw := asked.file or asked.message.lstrip().encode()):
        raise PostsiftError("paste a message, or choose a file")
    if asked.ip and not parse_ip(asked.ip):
        raise PostsiftError(f"{asked.ip[:80]!r} is not an IP address")
    recipients = tuple(asked.to.replace(",", " ").split())
    envelope = Envelope(asked.ip, asked.helo, asked.sender, recipients)
    return _explained(visit, *visit.site.explaining.trial(envelope, raw))


def _explained(visit: Visit, entry: HistoryEntry, reading: Reading | None) -> Explained:
    sender, lesson = entry.details.sender, entry.lesson
    held = visit.site.quarantine.of_entry(entry)
    labels = visit.site.learning.labels([lesson])[0] if lesson else {}
    return Explained(
        Message.of(entry),
        [each.strip() for each in entry.details.authentication.split(";")[1:]],
        {"envelope": sender.envelope, "from": sender.author} if sender else {},
        reading,
        {user: "spam" if is_spam else "ham" for user, is_spam in labels.items()},
        held.id if held and any(copy.state == "held" for copy in held.copies) else None,
    )
