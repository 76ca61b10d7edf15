"""Takes out of public mail what shows where it was collected rather than what it is.

Most public spam was sent to a few mailing lists, and most public receipts were never sent at all.
A model would otherwise learn those lists' footers, and that example.com never sends spam.
"""

import random
import re
from dataclasses import replace

import msgspec

from postsift.engine.content.extract import Extract, extract
from postsift.engine.mail.addresses import organisation
from postsift.engine.mail.message import Message

_FOOTER = re.compile(
    r"\n[ \t>]*_{40,}\s*\n[^\n]*mailing list[^\n]*(?:\n[^\n]*(?:@|://| at )[^\n]*){0,4}", re.I
)
_LIST_TAG = re.compile(r"\[[\w.-]+\] ?")
_LIST_ADDRESS = re.compile(rb"mailto:([\w.-]+)@([\w.-]+)")
_RESERVED_DOMAIN = re.compile(r"\bexample\.(?:com|org|net)\b|(?<=\.)example\b")
# What an anonymiser left in the household's mail.
_ANONYMISED = re.compile(r"John Doe|baddomain|555-123-4567", re.IGNORECASE)
_SUFFIXES = ["com"] * 12 + ["org", "org", "net", "io", "co", "de", "fr", "jp", "cn", "com.br"]
# Generated mail is tidier than real mail, and a spammer can be tidy too.
_AS_REAL_MAIL = {
    "links-to-sender:all": tuple(f"links-to-sender:{w}" for w in ("all", "all", "some", "none")),
    "name-in:domain": tuple(
        f"name-in:{w}" for w in ("domain", "domain", "mailbox", "neither", "neither")
    ),
}
_ALSO_IN_REAL_MAIL = (
    ("file-type:application/pdf file-ending:pdf", 0.15),
    ("file-type:application/octet-stream file-ending:pdf", 0.03),
    ("file-type:application/zip file-ending:zip", 0.03),
    ("file-type:image/png file-ending:png", 0.05),
    ("file-type:image/jpeg file-ending:jpg", 0.03),
    ("subject:capitals", 0.03),
    ("recipient:in-greeting", 0.04),
    ("recipient:in-subject", 0.03),
    ("link:shows-other-domain", 0.05),
)
# Signals that the starter must not learn. Anyone can add text or a link to a good site. Public good
# mail has next to no private letters, which come from free mailboxes. The rest are archives' marks.
_MISLEADING = re.compile(
    r"length:.*|link-domain:.*|from:free-mail|recipient:is-sender|from-suffix:|file-ending:"
)
_MAILBOXES = ["info", "sales", "office", "contact", "mail", "anna", "tom", "j.lee", "support"]


def neutral_extract(message: Message, chance: random.Random, is_generated: bool = False) -> Extract:
    site = "".join(chance.choices("abcdefghiklmnoprstuvw", k=7))
    suffix = chance.choice(_SUFFIXES)
    posted_to = _LIST_ADDRESS.search(message.head.first(b"list-post").lower())
    substitutes = {}
    if posted_to:
        mailbox, host = posted_to[1].decode(), posted_to[2].decode()
        substitutes = {mailbox: chance.choice(_MAILBOXES), host: f"{site}.{suffix}"}
        substitutes[organisation(host)] = substitutes[host]
        text = _FOOTER.sub("", message.text).strip()
        links = [link for link in message.links if link.host != host]
        subject = _LIST_TAG.sub("", message.subject, 1)
        name = message.author_name.partition(" via ")[0]
        message = replace(message, text=text, subject=subject, links=links, author_name=name)
    names = re.compile("|".join(map(re.escape, substitutes)) or "$^", re.IGNORECASE)

    def neutral(text: str) -> str:
        text = names.sub(lambda found: substitutes.get(found[0].lower(), ""), text)
        text = _ANONYMISED.sub(site, text)
        return _RESERVED_DOMAIN.sub(lambda m: f"{site}.{suffix}" if "." in m[0] else suffix, text)

    extracted = extract(message)
    signals = (
        neutral(signal.replace("suffix:example", "suffix:" + suffix))
        for signal in extracted.signals
        if not _MISLEADING.fullmatch(signal)
    )
    if is_generated:
        tidy = [chance.choice(_AS_REAL_MAIL.get(signal, (signal,))) for signal in signals]
        extras = [extra.split() for extra, share in _ALSO_IN_REAL_MAIL if chance.random() < share]
        signals = (signal for group in (tidy, *extras) for signal in group)
    return msgspec.structs.replace(
        extracted,
        subject=neutral(extracted.subject),
        text=neutral(extracted.text),
        author_name=neutral(extracted.author_name),
        # In a mix of sources, headers only reveal the source.
        headers="",
        signals=tuple(signals),
    )
