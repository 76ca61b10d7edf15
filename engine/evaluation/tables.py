"""The figures as rows of text, for the terminal and for the report."""

from typing import Any, NamedTuple

Summary = dict[str, Any]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(summaries: list[Summary]) -> list[Table]:
    def table(title: str, columns: dict[str, str]) -> Table:
        rows = [[s["model"], *(_cell(s, key) for key in columns.values())] for s in summaries]
        return Table(title, ["Model", *columns], rows)

    with_points = [summary for summary in summaries if "policy" in summary]
    return [
        *([_policy(with_points)] if with_points else []),
        *map(_costs, with_points),
        table(
            "At even odds, not at your thresholds: in %, with 95% intervals",
            {"Accuracy": "accuracy", "Precision": "precision", "Recall": "recall"},
        ),
        table(
            "Over all thresholds: the error, and the % of spam caught for so much ham flagged",
            {
                "(1-ROCA)%": "roc_error",
                "None": "caught_at_0",
                "0.1%": "caught_at_0.1",
                "1%": "caught_at_1",
            },
        ),
        table(
            "Confusion matrix at even odds, and time",
            {
                "Ham passed": "ham_passed",
                "Ham flagged": "ham_flagged",
                "Spam missed": "spam_missed",
                "Spam caught": "spam_caught",
                "Training, s": "train_seconds",
                "Of it reduction, s": "reduction_seconds",
                "A message, ms": "ms_per_message",
            },
        ),
    ]


def notes(summaries: list[Summary]) -> list[str]:
    """Each note once, with the models that it concerns unless that is all of them."""
    models: dict[str, list[str]] = {}
    for summary in summaries:
        for note in summary["notes"]:
            models.setdefault(note, []).append(summary["model"])
    return [n if len(m) == len(summaries) else f"{', '.join(m)}: {n}" for n, m in models.items()]


def _policy(summaries: list[Summary]) -> Table:
    policies = [summary["policy"] for summary in summaries]
    kinds = ("ham", "spam")
    actions = list(dict.fromkeys(action for p in policies for kind in kinds for action in p[kind]))
    rows = [
        [
            f"{summary['model']}: {kind}",
            *(str(policy[kind].get(action, 0)) for action in actions),
            _percent(*policy[f"{kind}_share"]),
        ]
        for summary, policy in zip(summaries, policies, strict=True)
        for kind in kinds
    ]
    limits = ", ".join(f"{name} at {at:g}" for name, at in policies[0]["thresholds"].items())
    title = "What your policy does" + (f": {limits} points" if limits else "")
    return Table(title, ["Mail", *map(str.capitalize, actions), "% flagged (95% interval)"], rows)


def _costs(summary: Summary) -> Table:
    rows = [
        [
            f"{cost['points']:g}",
            str(cost["ham_flagged"]),
            _percent(*cost["ham"]),
            str(cost["spam_missed"]),
            _percent(*cost["spam"]),
        ]
        for cost in summary["thresholds"]
    ]
    header = ["Points", "Ham flagged", "% of ham", "Spam missed", "% of spam"]
    return Table(f"What each threshold would cost with {summary['model']}", header, rows)


def _cell(summary: Summary, key: str) -> str:
    if key in summary["confusion"]:
        return str(summary["confusion"][key])
    value = summary[key]
    if value is None:
        return "too little ham" if key.startswith("caught") else "-"
    if key not in summary["intervals"]:
        return f"{value:.2f}"
    low, high = summary["intervals"][key]
    if key == "roc_error":
        return f"{value:.3f} ({low:.3f}-{high:.3f})"
    return _percent(value, low, high)


def _percent(value: float, low: float, high: float) -> str:
    return f"{100 * value:.2f} ({100 * low:.1f}-{100 * high:.1f})"
