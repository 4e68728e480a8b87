"""The saved predictions as arrays and as a table for the page, and the intervals of their scores."""

from typing import Any

from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.core.validation.intervals import Interval, score_intervals
from nipype_pronto.io.results.predictions import labelled_predictions
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.names import number


def read_predictions(results: Results) -> Predictions | None:
    """The rows of `predictions.tsv` that have a label, or None if there are none."""
    table = results.table("predictions")
    return labelled_predictions(table, results.summary) if table else None


def read_intervals(results: Results, predictions: Predictions | None) -> dict[str, Interval]:
    """The intervals in `results.json`. Formats 1 to 3 have none, and theirs are computed here."""
    summary = results.summary
    if summary.get("score_intervals") or not predictions:
        return summary.get("score_intervals") or {}
    return score_intervals(predictions, summary.get("folds", {}).get("count"))


def prediction_table(results: Results) -> dict[str, Any]:
    """The `headings` and `rows` of every sample's prediction. Headings over numbers start with #."""
    table, summary = results.table("predictions") or {}, results.summary
    classes, id_name = summary["classes"], next(iter(table))

    def rounded(name: str) -> list[str]:
        return ["" if cell == "n/a" else number(float(cell)) for cell in table[name]]

    columns = {f" {id_name}": table[id_name]}
    if "source" in table and len(set(table[id_name])) < summary["n_samples"]:
        columns["Within its file"] = [source.rpartition(", ")[2] for source in table["source"]]
    if classes:
        columns["Observed"] = ["" if cell == "n/a" else cell for cell in table["observed"]]
        columns["Predicted"] = table["predicted"]
        if f"probability_{classes[0]}" in table:
            own = (table[f"probability_{name}"][row] for row, name in enumerate(table["predicted"]))
            columns["#Its probability"] = [_probability(float(cell)) for cell in own]
        columns["#Decision value"] = rounded("decision")
    else:
        columns["#Observed"], columns["#Predicted"] = rounded("observed"), rounded("predicted")
        if "lower" in table:
            ends = zip(rounded("lower"), rounded("upper"), strict=True)
            columns["#95% predictive interval"] = [" to ".join(pair) for pair in ends]
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    return {"headings": list(columns), "rows": list(zip(*columns.values(), strict=True))}


def _probability(value: float) -> str:
    return "> 99%" if value > 0.99 else f"{value:.0%}"
