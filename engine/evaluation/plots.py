"""The report's pictures, as PNG. No text from mail is drawn."""

import io

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from postsift.engine.content.features import WORDS, features
from postsift.engine.content.model import Model
from postsift.engine.evaluation.trials import Trial
from postsift.engine.training.arrays import sample
from postsift.engine.training.examples import Example

_CLASSES = (("ham", False, "#2166ac"), ("spam", True, "#d6604d"))
_COLUMNS = 3
_DOTS = 3000


def trade_off(trials: list[Trial]) -> bytes:
    figure = Figure((9, 5.5), layout="constrained")
    axes = figure.subplots()
    for number, trial in enumerate(trials):
        scores, is_spam = trial.arrays()
        flagged, caught, _ = roc_curve(is_spam, scores)
        # A log axis has no zero, so no mistake at all is drawn as half of one.
        least = 0.5 / (~is_spam).sum(), 0.5 / is_spam.sum()
        axes.loglog(
            100 * np.maximum(flagged, least[0]),
            100 * np.maximum(1 - caught, least[1]),
            "-" if number < 10 else "--",
            color="black" if trial.name == "cascade" else None,
            label=trial.name,
        )
    axes.set(xlabel="Ham flagged, %", ylabel="Spam missed, %")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return _png(figure)


def histograms(trials: list[Trial], thresholds: dict[str, float]) -> bytes:
    columns = min(len(trials), _COLUMNS)
    rows = -(-len(trials) // columns)
    figure = Figure((9, 2.4 * rows + 0.8), layout="constrained")
    for number, trial in enumerate(trials, 1):
        axes = figure.add_subplot(rows, columns, number)
        scores, is_spam = trial.arrays()
        # A list entry or GTUBE would stretch the axis until nothing else could be seen.
        shown = np.clip(scores, *np.quantile(scores, (0.005, 0.995)))
        edges = np.histogram_bin_edges(shown, 50).tolist()
        for label, wanted, colour in _CLASSES:
            axes.hist(
                shown[is_spam == wanted], edges, color=colour, alpha=0.6, log=True, label=label
            )
        lines = thresholds if trial.models else {"even": 0.0}
        for name, score in lines.items():
            axes.axvline(score, color="black", linewidth=0.8)
            axes.annotate(
                name, (score, 0.97), xycoords=("data", "axes fraction"), rotation=90, va="top"
            )
        axes.set(title=trial.name, xlabel="Points" if trial.models else "Score")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper right",
        ncols=2,
        frameon=False,
    )
    return _png(figure)


def eigenmap(model: Model, examples: list[Example]) -> bytes:
    tier = next((tier for tier in model.fast if len(tier.words.buckets)), model.fast[-1])
    chosen = [examples[row] for row in sample(len(examples), _DOTS).tolist()]
    documents = (tier.words.document(features(each.extract).block(WORDS)) for each in chosen)
    placed = np.array([np.resize(tier.eigenmap.place(document), 4) for document in documents])
    is_spam = np.array([each.is_spam for each in chosen])
    figure = Figure((9, 4.4), layout="constrained")
    for first, axes in zip((0, 2), figure.subplots(1, 2), strict=True):
        for label, wanted, colour in _CLASSES:
            x, y = placed[is_spam == wanted, first : first + 2].T
            axes.scatter(x, y, 8, colour, alpha=0.45, linewidths=0, label=label)
        axes.set(xlabel=f"Coordinate {first + 1}", ylabel=f"Coordinate {first + 2}")
    figure.axes[0].legend(frameon=False, markerscale=2)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110, metadata={"Software": None})
    return picture.getvalue()
