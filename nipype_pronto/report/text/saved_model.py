"""What the report of a prediction says of the model that made it, and of how it was applied."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import counted, listed, number, score, score_title
from nipype_pronto.report.text.study import describe_samples, exclusions
from nipype_pronto.report.text.validation import interval_methods, name_scores

CHECKSUM_DIGITS = 12


def model_sentence(summary: dict[str, Any]) -> str:
    """Which model it was. Predictions of formats 1 to 3 do not record that."""
    model = summary.get("model") or {}
    folder = f" in “{PurePath(model['folder']).name}”" if model.get("folder") else ""
    trained = (
        f", which was trained on {counted(model['n_samples'], 'samples')}" if model.get("n_samples") else ""
    )
    which = f"the {model.get('machine') or 'saved model'}{folder}{trained}" if model else "a saved model"
    return f"The predictions came from {which}. It was not refitted."


def model_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """What is on record about the model, as names and values."""
    model, target = summary.get("model") or {}, summary["target"]
    rows = [
        ("Predicts", target + (f": {listed(summary['classes'])}" if summary["classes"] else "")),
        ("Machine", model.get("machine")),
        ("Features", number(summary["n_features"])),
        ("Training samples", model.get("n_samples") and number(model["n_samples"])),
        ("Folder", model.get("folder")),
        ("Checksum (SHA-256)", model.get("sha256", "")[:CHECKSUM_DIGITS]),
    ]
    for name, value in model.get("scores", {}).items():
        rows.append((f"{score_title(name, target)}, in its own cross-validation", score(name, value)))
    return [(name, value) for name, value in rows if value]


def prediction_methods(results: Results, has_intervals: bool) -> Iterator[str]:
    """The methods text of a prediction."""
    summary, table = results.summary, results.table("predictions") or {}
    yield from exclusions(summary)
    yield f"We predicted “{summary['target']}” in {describe_samples(summary)}."
    yield model_sentence(summary)
    if not summary["scores"]:
        return
    scored = summary["n_scored"]
    which = f"the {scored:,} that had a label" if scored < summary["n_samples"] else "all the samples"
    yield f"{name_scores(summary)} were computed on {which}."
    if has_intervals:
        units = {unit for unit, label in zip(table["unit"], table["observed"], strict=True) if label != "n/a"}
        yield from interval_methods(summary, len(units))
    if summary["score_pvalues"]:
        settings = summary["settings"]
        yield (
            f"P-values came from {counted(settings['permutations'], 'permutations')} of the labels against "
            f"the fixed predictions (seed {settings['seed']}; {cite('phipson2010')[1:]}."
        )
