"""List the preprocessed runs of an fMRIPrep folder, each with its events, confounds and mask."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.bids.entities import entities, entity_value
from nipype_pronto.io.bids.listing import Listing, Row, chosen_participants, natural_order
from nipype_pronto.io.bids.raw import find_events, find_raw_folder, participant_columns
from nipype_pronto.io.bids.run_regressors import find_confounds_file
from nipype_pronto.io.study.hemispheres import HEMI
from nipype_pronto.settings import FolderSettings

ENDINGS = ("_bold.nii", "_bold.nii.gz", "_bold.func.gii", "_bold.dtseries.nii")
ACQUISITION = ("sub", "ses", "task", "acq", "ce", "dir", "run")
"""The entities that tell scans apart. Files that agree in them are versions of one scan."""
VERSION = ("space", "cohort", "res", "den", "desc", "echo", "part", "rec")
ABSENT = "none"
"""What users call the value of an entity that a name lacks."""
PREFERRED = {"echo": (ABSENT,), "part": (ABSENT, "mag"), "desc": (ABSENT, "preproc")}
"""The versions that are taken unless another is asked for. Combined echoes have no echo entity."""
NATIVE_SPACES = (ABSENT, "T1w", "T2w", "anat", "fsnative")


def find_runs(folder: Path) -> list[Path]:
    """Every time series under the participants' folders. A pair of hemispheres is one path with `{hemi}`."""
    files = (path for level in ("sub-*", "sub-*/ses-*") for path in folder.glob(f"{level}/func/sub-*_bold.*"))
    runs = {
        path.with_name(path.name.replace("_hemi-L_", f"_hemi-{HEMI}_").replace("_hemi-R_", f"_hemi-{HEMI}_"))
        for path in files
        if path.name.endswith(ENDINGS) and entities(path).keys() & {"space", "desc"}
    }
    return sorted(runs, key=natural_order)


def list_runs(folder: Path, found: Sequence[Path], settings: FolderSettings) -> Listing:
    """Choose one version of each run, and find the files that go with it.

    Parameters
    ----------
    folder
        fMRIPrep's output.
    found
        Its runs, from `find_runs`.
    settings
        Which of them to list, and where the raw data set is.

    Returns
    -------
    Listing
        A row for each run.
    """
    people = chosen_participants(map(_participant, found), settings.participants)
    found = [run for run in found if _participant(run) in people]
    runs = _choose(found, _asked(settings))
    raw = find_raw_folder(folder, settings.bids)
    rows = [_row(run, folder, raw) for run in runs]
    if not any(row["events"] for row in rows):
        raise InputError(
            f"No events file was found for the runs in {folder}, such as {runs[0].name}. fMRIPrep leaves "
            + (
                "them in the raw BIDS data set"
                if raw is None
                else f"them in the raw data, but {raw} has none"
            )
            + ". Name the folder that holds them with --bids."
        )
    notes = [f"{len(runs)} runs of {len(set(map(_participant, runs)))} participant(s), like {runs[0].name}."]
    for column, effect in (("events", "will be left out"), ("confounds", "cannot take --run-confounds")):
        if lacking := [run.name for run, row in zip(runs, rows, strict=True) if not row[column]]:
            notes.append(f"{len(lacking)} run(s) have no {column} file, and {effect}: {listed(lacking, 5)}.")
    tasks = {_value(run, "task") for run in runs}
    scans = {_scan(run) for run in found if _value(run, "task") in tasks}
    if absent := sorted(scans - set(map(_scan, runs))):
        notes.append(f"{len(absent)} run(s) lack this version, and are not listed: {listed(absent, 5)}.")
    if _value(runs[0], "space") in NATIVE_SPACES and len(people) > 1:
        notes.append("The runs are in each participant's own space, so their maps cannot be combined.")
    described = participant_columns(raw, people) if raw else {}
    for row in rows:
        row |= {
            name: cell
            for name, cell in described.get(str(row["participant_id"]), {}).items()
            if name not in row
        }
    return Listing(rows, notes, ("--events", "events", "--target", "trial_type"))


def _value(run: Path, key: str) -> str:
    return entities(run).get(key, ABSENT)


def _participant(run: Path) -> str:
    return f"sub-{_value(run, 'sub')}"


def _scan(run: Path) -> str:
    return "_".join(f"{key}-{value}" for key, value in entities(run).items() if key in ACQUISITION)


def _asked(settings: FolderSettings) -> dict[str, list[str]]:
    """The values that are allowed for each entity that the settings name."""
    asked = {"task": list(settings.task), "space": [settings.space] if settings.space else []}
    for text in settings.entities:
        key, _, value = text.partition("=")
        if key not in (*ACQUISITION, *VERSION) or not value:
            raise InputError(
                f"--entities has {text!r}, but needs KEY=VALUE, such as res=2, with one of the keys "
                f"{', '.join((*ACQUISITION, *VERSION))}."
            )
        asked.setdefault(key, []).append(entity_value(key, value))
    return {key: values for key, values in asked.items() if values}


def _choose(runs: list[Path], asked: dict[str, list[str]]) -> list[Path]:
    """The runs that were asked for, which must be of one version."""

    def values(key: str) -> list[str]:
        return sorted({_value(run, key) for run in runs})

    for key, wanted in asked.items():
        if absent := sorted(set(wanted) - set(values(key))):
            raise InputError(f"No run has {key} {listed(absent)}. Choose from: {listed(values(key))}.")
        runs = [run for run in runs if _value(run, key) in wanted]
    for key in ("task", *VERSION):
        if key not in asked and len(values(key)) > 1:
            option = f"--{key}" if key in ("task", "space") else f"--entities {key}=VALUE"
            runs = _preferred(runs, asked)
            if len(values(key)) > 1:
                raise InputError(f"The runs differ in {key}: {listed(values(key))}. Choose with {option}.")
    first: dict[str, Path] = {}
    raise_problems(
        f"{run} and {first[_scan(run)].name} are versions of one scan. Choose one with --entities."
        for run in runs
        if first.setdefault(_scan(run), run) != run
    )
    return runs


def _preferred(runs: list[Path], asked: dict[str, list[str]]) -> list[Path]:
    """The runs without those versions of a scan that yield to another."""
    for key in (key for key in PREFERRED if key not in asked):
        usual = {run for run in runs if _value(run, key) in PREFERRED[key]}
        covered = set(map(_scan, usual))
        runs = [run for run in runs if run in usual or _scan(run) not in covered]
    return runs


def _row(run: Path, folder: Path, raw: Path | None) -> Row:
    named, confounds = entities(run), None
    with suppress(InputError):  # Only --run-confounds needs the file.
        confounds = find_confounds_file(run)
    return {
        "participant_id": _participant(run),
        "session": named.get("ses"),
        **{key: named.get(key) for key in ("task", "acq", "ce", "dir")},
        "run": named.get("run", "1"),
        "image": run,
        "events": find_events(run.relative_to(folder), folder, raw),
        "confounds": confounds,
        "mask": _brain_mask(run),
    }


def _brain_mask(run: Path) -> Path | None:
    """The mask in a volume run's space. Echoes share one."""
    stem = "_".join(part for part in run.name.split("_")[:-1] if not part.startswith(("desc-", "echo-")))
    masks = (run.with_name(f"{stem}_desc-brain_mask{ending}") for ending in (".nii.gz", ".nii"))
    return next(filter(os.path.lexists, masks), None) if run.name.endswith(ENDINGS[:2]) else None
