"""Reading runs for a comparison, and checking that they are paired."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.validation.comparison import Difference, Predictions, compare
from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.results.predictions import parse_predictions
from nipype_pronto.io.saved import Results

MOST_IDS_LISTED = 3


@dataclass(frozen=True)
class Run:
    """A run's predictions, in an order that does not depend on its table's."""

    name: str
    summary: dict[str, Any]
    labelled: list[tuple[str, str]]
    """Each sample's id and label."""
    folds: Ints
    """(R, N)."""
    predicted: Predictions


@dataclass(frozen=True)
class Comparison:
    """The differences between some runs."""

    names: list[str]
    heading: str
    differences: list[Difference]

    def table(self) -> dict[str, list[Any]]:
        """A row for each score and pair."""
        rows = [
            asdict(one) | {"first": self.names[one.first], "second": self.names[one.second]}
            for one in self.differences
        ]
        return {column: [row[column] for row in rows] for column in rows[0]}


def compare_runs(folders: Sequence[Path]) -> Comparison:
    """Test every pair of results folders, which must share their samples, labels and folds."""
    if len(folders) < 2:
        raise InputError("A comparison needs two or more results folders.")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("The same results folder is given twice. Give each once.")
    short = [folder.resolve().name for folder in folders]
    names = short if len(set(short)) == len(short) else [str(folder) for folder in folders]
    runs = [_read_run(folder, name) for folder, name in zip(folders, names, strict=True)]
    first = runs[0]
    raise_problems(
        f"{first.name} and {run.name} are not paired: {mismatch}."
        for run in runs[1:]
        if (mismatch := _mismatch(first, run))
    )
    # The user's own folds may be sites or sessions, whose samples share more than chance would have it.
    groupings = [run.predicted.units for run in runs]
    groupings += [run.folds[0] for run in runs if run.summary["folds"]["scheme"] == "given"]
    n_folds, repeats = int(first.folds.max()) + 1, len(first.folds)
    differences = compare([run.predicted for run in runs], list(np.unique(groupings, axis=0)), n_folds)
    heading = f"{first.summary['target']}: {len(first.labelled):,} samples, {n_folds:,} folds"
    return Comparison(names, heading + (f", {repeats} repeats" if repeats > 1 else ""), differences)


def _read_run(folder: Path, name: str) -> Run:
    results = Results(folder)
    if members := results.summary.get("members"):
        raise InputError(f"{folder} holds a group. Give one member, such as {folder / members[0]['folder']}.")
    if results.summary.get("kind") != "analysis":
        raise InputError(f"{folder} holds no cross-validation. Give the results of nipype-pronto run.")
    try:
        return _arrange(name, results.summary, results.table("predictions") or {})
    except (KeyError, IndexError, ValueError):
        raise InputError(
            f"{folder / 'predictions.tsv'} is missing, or was changed after the run. Run the analysis again."
        ) from None


def _arrange(name: str, summary: dict[str, Any], table: dict[str, list[str]]) -> Run:
    classes, count = summary["classes"], summary["n_samples"]
    labelled = list(zip(next(iter(table.values())), table["observed"][:count], strict=False))
    folds = np.array([_number_by_members(row, labelled) for row in np.reshape(table["fold"], (-1, count))])
    order = sorted(range(count), key=lambda row: (labelled[row], folds[:, row].tolist()))
    found = parse_predictions(table, summary, np.array(order))
    if len(classes) > 2:
        # Rounding can tie the classes. The one that was predicted still wins.
        chosen = np.reshape(table["predicted"], (-1, 1, count))[..., order] == np.array(classes)[:, None]
        np.nextafter(found.decisions, np.inf, out=found.decisions, where=chosen)
    return Run(name, summary, [labelled[row] for row in order], folds[:, order], found)


def _number_by_members(names: Sequence[str], labelled: list[tuple[str, str]]) -> list[int]:
    """Number the folds by who is in them, so that their names do not matter."""
    members: dict[str, list[tuple[str, str]]] = {}
    for name, sample in zip(names, labelled, strict=True):
        members.setdefault(name, []).append(sample)
    ranked = sorted(members, key=lambda name: (sorted(members[name]), name))
    numbers = {name: number for number, name in enumerate(ranked)}
    return [numbers[name] for name in names]


def _mismatch(one: Run, other: Run) -> str | None:
    """The first thing that keeps two runs from being paired, and its fix."""
    for key in ("task", "target"):
        if one.summary[key] != other.summary[key]:
            return f"the {key} is {one.summary[key]!r} in one and {other.summary[key]!r} in the other"
    ids = [Counter(name for name, _ in run.labelled) for run in (one, other)]
    if ids[0] != ids[1]:
        extra = [
            f"only {run.name} has {listed(list(own - rest), MOST_IDS_LISTED)}"
            for run, own, rest in zip((one, other), ids, ids[::-1], strict=True)
            if own - rest
        ]
        return f"their samples differ ({'; '.join(extra)}). Run both on the rows that they share"
    if changed := dict.fromkeys(a[0] for a, b in zip(one.labelled, other.labelled, strict=True) if a != b):
        return f"the labels differ for {listed(list(changed), MOST_IDS_LISTED)}. Run both on one table"
    if not np.array_equal(one.folds, other.folds):
        return (
            f"their folds differ ({_fold_options(one)} against {_fold_options(other)}). "
            "Run both with the same --folds, --repeats, --seed, --groups, --strata and order of --classes. "
            "--harmonise makes its column one of the --strata"
        )
    return None


def _fold_options(run: Run) -> str:
    return " ".join(f"--{name} {run.summary['settings'][name]}" for name in ("folds", "repeats", "seed"))
