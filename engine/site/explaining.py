"""What there is to show of one message, from the history or from a trial."""

from dataclasses import dataclass, replace

import msgspec

from postsift.engine.content.explain import weightiest
from postsift.engine.content.marking import Span, marked
from postsift.engine.mail.links import Link, links_in_text
from postsift.engine.scan import scan
from postsift.engine.settings.sections import History
from postsift.engine.site import Site
from postsift.engine.store.catching_up import caught_up
from postsift.engine.store.entries import HistoryEntry
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope

_LINKS = 50


class LinkShown(msgspec.Struct):
    host: str
    target: str = ""


class FileShown(msgspec.Struct):
    name: str
    type: str


class Reading(msgspec.Struct):
    """What was read of a message. Weights are in points, under today's model."""

    author_name: str
    spans: list[Span]
    words: dict[str, float]
    signals: dict[str, float]
    links: list[LinkShown]
    attachments: list[FileShown]


@dataclass(frozen=True)
class Explaining:
    site: Site

    def reading(self, entry: HistoryEntry, links: list[Link] | None = None) -> Reading | None:
        """None if no text was kept."""
        if not entry.text:
            return None
        lesson, model = entry.text.lesson, self.site.model
        if links is None:  # the first few targets follow the last header of an extract
            links = links_in_text(lesson.extract.headers.rpartition("\n")[2])
        shown = [LinkShown(link.host, link.target) for link in dict.fromkeys(links)]
        shown += [
            LinkShown(domain)
            for domain in lesson.reach
            if domain.find(".") > 0 and not any(f".{x.host}".endswith(f".{domain}") for x in links)
        ]
        words, signals = weightiest(model, lesson.extract)
        return Reading(
            lesson.extract.author_name,
            marked(model, lesson.extract, words),
            words,
            signals,
            shown[:_LINKS],
            [FileShown(*each) for each in entry.text.attachments],
        )

    def trial(self, envelope: Envelope, raw: bytes) -> tuple[HistoryEntry, Reading | None]:
        """Judges a message as the daemon would now. Nothing is kept."""
        with self.site.databases.site() as database:
            feedback = caught_up(self.site.feedback, database)
        policy = self.site.policy.with_listed(feedback.listed)
        verdict = scan(envelope, raw, policy, self.site.model, feedback, reads_all=True)
        entry = entry_of(envelope, verdict, "", replace(policy, history=History()))
        return entry, self.reading(entry, verdict.message.links if verdict.message else [])
