"""One self-contained HTML page. All text is escaped, and the page may load nothing."""

import base64
from collections import Counter
from collections.abc import Iterator
from html import escape

import numpy as np

from postsift.engine.content.explain import attention
from postsift.engine.content.model import Model
from postsift.engine.evaluation import plots
from postsift.engine.evaluation.tables import Summary, Table, notes, tables
from postsift.engine.evaluation.trials import Trial
from postsift.engine.training.examples import Example
from postsift.engine.training.methods.preprocessing import paper_words, raw_words

_MISTAKES = 5
_WORDS = 10
_TOP = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>postsift evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc }
img { max-width: 100% }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600 }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #e4e4e4 }
th:first-child, td:first-child { text-align: left; white-space: nowrap }
.row { display: flex; flex-wrap: wrap; gap: 0 2.5rem; align-items: start }
article { border-left: 3px solid #ccc; padding-left: 1rem; margin: 1rem 0; overflow-wrap: anywhere }
article p { margin: .2rem 0 }
</style></head><body><h1>postsift evaluation</h1>
"""


def report(
    setting: str,
    trials: list[Trial],
    summaries: list[Summary],
    current: Model,
    thresholds: dict[str, float],
) -> str:
    """`current` places and explains the mail when no trial has a postsift model of its own."""
    lead = max(trials, key=lambda trial: (trial.name == "cascade", bool(trial.models)))
    owner = lead.name if lead.models else f"the current model, {current.name}"
    pieces = [
        _TOP,
        f"<p>{escape(setting)}</p><h2>Figures</h2>",
        *map(_table, tables(summaries)),
        *(f"<p>Note: {escape(note)}.</p>" for note in notes(summaries)),
        "<h2>Error trade-off</h2><p>Lower and further left is better.</p>",
        _picture(plots.trade_off(trials), "Spam missed against ham flagged, for each model"),
        "<h2>Scores</h2>",
        _picture(plots.histograms(trials, thresholds), "Histograms of ham and spam scores"),
        '<h2>Confusion matrices</h2><div class="row">',
        *(_table(_confusion(trial)) for trial in trials),
        f"</div><h2>The mail on the first LEP coordinates</h2><p>From {escape(owner)}.</p>",
        _picture(
            plots.eigenmap((lead.models or [current])[0], lead.examples),
            "Ham and spam on the eigenmap",
        ),
        '<h2>Commonest words</h2><div class="row">',
        *map(_table, _common_words(lead.examples)),
        f"</div><h2>Worst mistakes of {escape(lead.name)}</h2>",
        f"<p>The darker a word, the more attention it got from the LSTM of {escape(owner)}.</p>",
        *_mistakes(lead, current),
        "</body></html>\n",
    ]
    return "\n".join(pieces)


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    return f"<table><caption>{escape(table.title)}</caption>{rows}</table>"


def _picture(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _confusion(trial: Trial) -> Table:
    counts = np.bincount(2 * trial.arrays()[1] + trial.flagged(), minlength=4).astype(str).tolist()
    rows = [["Ham", *counts[:2]], ["Spam", *counts[2:]]]
    title = f"{trial.name}, {'under your policy' if trial.actions else 'at even odds'}"
    return Table(title, ["", "Called ham", "Called spam"], rows)


def _common_words(examples: list[Example]) -> Iterator[Table]:
    for title, split in (("Before preprocessing", raw_words), ("After preprocessing", paper_words)):
        counts = Counter(word for example in examples for word in split(example.extract))
        rows = [[word[:40], str(count)] for word, count in counts.most_common(_WORDS)]
        yield Table(title, ["Word", "Count"], rows)


def _mistakes(trial: Trial, current: Model) -> Iterator[str]:
    scores, is_spam = trial.arrays()
    wrong = trial.flagged() != is_spam
    for title, label, sign in (("Ham called spam", False, -1), ("Spam called ham", True, 1)):
        rows = np.flatnonzero(wrong & (is_spam == label))
        yield f"<h3>{title}</h3>" + ("" if len(rows) else "<p>None.</p>")
        for row in rows[np.argsort(sign * scores[rows])][:_MISTAKES].tolist():
            example = trial.examples[row]
            words = attention(trial.models[row] if trial.models else current, example.extract)
            subject = escape(example.extract.subject or "(no subject)")
            most = max((share for _, share in words), default=1.0)
            text = " ".join(
                f'<span style="background:rgba(255,160,0,{share / most:.2f})">{escape(word)}</span>'
                for word, share in words
            )
            yield (
                f"<article><p><b><bdi>{subject}</bdi></b>, "
                f"score {scores[row]:.1f}, {escape(example.name)}</p><p>{text}</p></article>"
            )
