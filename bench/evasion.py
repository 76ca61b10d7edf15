"""The share of test spam that is still caught at 5 points after it is disguised or padded."""

import email
import html
import random
import re

import click

from bench.accuracy import LABELS
from bench.common import CORPORA, files, messages, print_table, train
from bench.first_day import STARTERS, blind_starter, points, reported_half
from postsift.engine.mail.decode import to_text
from postsift.engine.mail.message import read_message
from postsift.engine.state import StateFolder
from tests.rigs.common import open_folder

CYRILLIC = dict(zip("aceiopsxyABCEHKMOPT", "асеіорѕхуАВСЕНКМОРТ", strict=True))
# Tags, entities and links stay as they are, so that the spam still works.
MARKUP = re.compile(r"(<style.*?</style>|<[^>]*>|&#?\w+;|(?:https?://|www\.)\S+)", re.S | re.I)
PADDING = 1500


def in_words(change):
    def trick(text, is_html, ham, chance):
        pieces = MARKUP.split(text)
        pieces[::2] = [change(piece, chance) for piece in pieces[::2]]
        return "".join(pieces), is_html

    return trick


def look_alike(text, chance):
    return "".join(CYRILLIC.get(c, c) if chance.random() < 0.5 else c for c in text)


def zero_width(text, chance):
    return re.sub(r"(?<=\w)(?=\w)", lambda _: "\u200b" * (chance.random() < 0.3), text)


def hidden_ham(text, is_html, ham, chance):
    shown = text if is_html else f"<pre>{html.escape(text)}</pre>"
    return f'{shown}<div style="display:none">{html.escape(ham)}</div>', True


def visible_ham(before, after):
    def trick(text, is_html, ham, chance):
        ham = f"<p>{html.escape(ham)}</p>" if is_html else f"\n\n{ham}\n\n"
        return ham * before + text + ham * after, is_html

    return trick


TRICKS = {
    "None": lambda text, is_html, ham, chance: (text, is_html),
    "Hidden ham appended": hidden_ham,
    "Look-alike letters": in_words(look_alike),
    "Zero-width characters": in_words(zero_width),
    "Visible ham after it": visible_ham(before=False, after=True),
    "Visible ham before it": visible_ham(before=True, after=False),
    "Visible ham on both sides": visible_ham(before=True, after=True),
}


def rewritten(raw, trick, ham, chance):
    message = email.message_from_bytes(raw)
    for part in message.walk():
        if part.get_content_type() in ("text/plain", "text/html"):
            text = to_text(part.get_payload(decode=True), part.get_content_charset())
            text, is_html = trick(text, part.get_content_subtype() == "html", ham, chance)
            del part["Content-Type"], part["Content-Transfer-Encoding"]
            part["Content-Type"] = f"text/{'html' if is_html else 'plain'}; charset=utf-8"
            part.set_payload(text.encode().decode("ascii", "surrogateescape"))
    return message.as_bytes(policy=message.policy.clone(max_line_length=0))


def catch_rates(model, ham, spam):
    texts = (read_message(raw).text for raw in ham)
    padding = [text[:PADDING] for text in texts if len(text) >= PADDING]
    for trick in TRICKS.values():
        chance = random.Random(0)
        changed = [rewritten(raw, trick, chance.choice(padding), chance) for raw in spam]
        yield f"{(points(model, changed) >= 5).mean():.1%}"


@click.command()
@CORPORA
@STARTERS
def main(corpora, starters):
    corpus = corpora / "spamassassin"
    with open_folder() as state:
        train(state, *(files(corpus / "train", label) for label in LABELS), "--no-starter")
        trained = StateFolder(state).load_model()
    starter = blind_starter(corpora, starters)
    old, modern, household = (
        [messages(corpora / name / "test", label) for label in LABELS]
        for name in ("spamassassin", "modern", "household")
    )
    honeypot = reported_half(messages(corpora / "honeypot"))
    columns = {
        "Starter on honeypot": catch_rates(starter, modern[0], honeypot),
        "on household": catch_rates(starter, *household),
        "on modern": catch_rates(starter, *modern),
        "Trained on spamassassin": catch_rates(trained, *old),
    }
    print_table(["Trick", *columns], zip(TRICKS, *columns.values(), strict=True))


if __name__ == "__main__":
    main()
