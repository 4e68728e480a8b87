"""Whether a results folder still holds what its run wrote."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.validation.scores import predictions
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.results.documents import damaged
from nipype_pronto.io.results.manifest import checksum, load_manifest
from nipype_pronto.io.results.maps import map_files
from nipype_pronto.io.results.predictions import read_decisions
from nipype_pronto.io.saved import Results

NOT_READ = ("dataset_description.json", "model/arrays.npz")
"""No number of a report comes from these."""
DISPENSABLE = ("similarity.npy",)
"""Without these a report lacks a figure, and says so."""
ROUNDING = 1e-6
Table = dict[str, list[str]]


def check_unchanged(folder: Path, names: Iterable[str]) -> None:
    """Refuse the named files that are missing, or that differ from their checksums on record."""
    checksums, problems = load_manifest(folder).checksums or {}, []
    for name in names:
        if not (folder / name).is_file():
            problems += [] if name in DISPENSABLE else [damaged(folder / name, "is missing")]
        elif name in checksums and checksum(folder / name) != checksums[name]:
            problems.append(damaged(folder / name, "was changed after the run"))
    raise_problems(problems)


def check_results(results: Results) -> None:
    """Refuse results with a file that is missing, cut short or edited.

    Checksums decide where the folder has them. Otherwise the files must agree with `results.json`.
    """
    folder, manifest = results.folder, load_manifest(results.folder)
    check_unchanged(folder, [name for name in manifest.files["results"] if name not in NOT_READ])
    if {*manifest.files["results"], "results.json"} <= (manifest.checksums or {}).keys():
        return
    summary = results.summary
    tables = {"by": _members_agree} if summary["kind"] == "group" else {"predictions": _predictions_agree}
    maps = [(record, record["modality"]) for record in summary["maps"]]
    for one in summary.get("modalities", ()):
        maps += [(one[key], one["name"]) for key in ("mask", "mean", "atlas") if key in one]
    if summary["kind"] == "analysis" and summary["settings"]["permutations"]:
        tables["null_scores"] = _null_scores_agree
    if (folder / "regions.tsv").exists():
        tables["regions"] = _regions_agree
    if summary.get("gaps"):
        tables["gaps"] = _gaps_agree
    check_unchanged(folder, [f"{name}.tsv" for name in tables])
    check_unchanged(folder, [name for record, _ in maps for name in map_files(record)])
    for record, modality in maps:
        results.read(record, modality)
    for name, agrees in tables.items():
        table = results.table(name) or {}
        try:
            sound = agrees(table, summary)
        except (LookupError, ValueError):
            sound = False
        if not sound:
            raise InputError(damaged(folder / f"{name}.tsv", "does not agree with results.json"))


def _numbers(cells: list[str]) -> np.ndarray:
    return np.array(["nan" if cell == "n/a" else cell for cell in cells], float)


def _predictions_agree(table: Table, summary: dict[str, Any]) -> bool:
    classes, decision = summary["classes"], np.array(table["decision"], float)
    if len(table["unit"]) != summary["n_samples"] * summary["settings"].get("repeats", 1):
        return False
    if not summary["scores"]:
        return True
    if not classes:
        error = np.nanmean(np.abs(_numbers(table["observed"]) - decision))
        return bool(abs(error - summary["scores"]["mae"]) <= ROUNDING * (error + np.abs(decision).max()))
    predicted = np.array([classes.index(label) for label in table["predicted"]])
    if len(classes) == 2 and np.any(np.where(predicted, decision > 0, decision < 0)):
        return False
    if summary.get("folds", {}).get("offsets"):
        scored = np.subtract(*read_decisions(table, classes, summary["n_samples"]))
        predicted = predictions(scored, len(classes)).ravel()
    counts = np.zeros((len(classes), len(classes)), int)
    for label, index in zip(table["observed"], predicted, strict=True):
        if label != "n/a":
            counts[classes.index(label), index] += 1
    return np.array_equal(counts, summary["confusion_matrix"])


def _members_agree(table: Table, summary: dict[str, Any]) -> bool:
    means = [(_numbers(table[name]).mean(), score) for name, score in summary["scores"].items()]
    return all(score is None or abs(mean - score) <= ROUNDING * (1 + abs(score)) for mean, score in means)


def _null_scores_agree(table: Table, summary: dict[str, Any]) -> bool:
    return all(
        len(_numbers(table[name])) == summary["settings"]["permutations"] for name in summary["scores"]
    )


def _gaps_agree(table: Table, summary: dict[str, Any]) -> bool:
    gaps, cohorts = _numbers(table["corrected_gap"]), np.array(table["cohort"])
    own = [(gaps[(cohorts == one["name"]) & ~np.isnan(gaps)], one) for one in summary["gaps"]["cohorts"]]
    return all(
        len(values) == one["n"]
        and abs(values.mean() - one["corrected_gap"]["mean"]) <= ROUNDING * np.abs(values).max()
        for values, one in own
    )


def _regions_agree(table: Table, summary: dict[str, Any]) -> bool:
    contrasts = {record["contrast"] for record in summary["maps"] if record["stat"] == "weight"}
    weights = _numbers(table["weight"]).reshape(len(contrasts), -1)
    regions = sum(len(one["regions"] or ()) for one in summary["modalities"])
    return weights.shape[1] >= regions and all(
        total == 0 or abs(total - 1) < 1e-4 for total in np.nansum(weights, 1)
    )
