"""Reading runs for a comparison, and checking that they are paired."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.validation.comparison import Difference, Predicted, compare
from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.results.predictions import read_decisions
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
    units: Ints
    predicted: Predicted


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
    groupings = [run.units for run in runs]
    groupings += [run.folds[0] for run in runs if run.summary["folds"]["scheme"] == "given"]
    n_folds, repeats = int(first.folds.max()) + 1, len(first.folds)
    differences = compare([run.predicted for run in runs], list(np.unique(groupings, axis=0)), n_folds)
    heading = f"{first.summary['target']}: {len(first.labelled):,} samples, {n_folds:,} folds"
    return Comparison(names, heading + (f", {repeats} repeats" if repeats > 1 else ""), differences)


def _read_run(folder: Path, name: str) -> Run:
    results = Results(folder)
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
    columns = {key: np.reshape(cells, (-1, count)) for key, cells in table.items()}
    observed = table["observed"][:count]
    labelled = list(zip(next(iter(table.values())), observed, strict=False))
    folds = np.array([_number_by_members(names, labelled) for names in columns["fold"]])
    order = sorted(range(count), key=lambda row: (labelled[row], folds[:, row].tolist()))
    target = np.array([classes.index(label) for label in observed] if classes else observed, float)
    decisions, offsets = read_decisions(table, classes, count)
    if len(classes) > 2:
        # Rounding can tie the classes. The one that was predicted still wins.
        chosen = columns["predicted"][:, None] == np.array(classes)[:, None]
        decisions = np.where(chosen, np.nextafter(decisions, np.inf), decisions)
    scores = {key: np.nan if value is None else value for key, value in summary["scores"].items()}
    predicted = Predicted(target[order], decisions[..., order], len(classes), scores, offsets[..., order])
    units = combine(columns["unit"][0, order].astype(int))
    return Run(name, summary, [labelled[row] for row in order], folds[:, order], units, predicted)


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
            "Run both with the same --folds, --repeats, --seed, --groups, --strata and order of --classes"
        )
    return None


def _fold_options(run: Run) -> str:
    return " ".join(f"--{name} {run.summary['settings'][name]}" for name in ("folds", "repeats", "seed"))
