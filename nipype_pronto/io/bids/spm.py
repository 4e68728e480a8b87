"""List the beta images of SPM first-level models, by condition and run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.errors import InputError, collecting, listed, raise_problems, reading
from nipype_pronto.io.bids.listing import Listing, Row, chosen_participants, natural_order
from nipype_pronto.io.spaces.matlab import read_matlab_variables
from nipype_pronto.settings import FolderSettings

CHOOSE = "Choose one model for each participant with --model-folder, such as '*/stats'."


def find_models(folder: Path) -> list[Path]:
    """Every SPM.mat under the folder."""
    return sorted(folder.rglob("SPM.mat"), key=natural_order)


def list_betas(folder: Path, found: Sequence[Path], settings: FolderSettings) -> Listing:
    """List each condition's beta image in each run.

    Parameters
    ----------
    folder
        One first-level folder, or a folder above several.
    found
        Its models, from `find_models`.
    settings
        Which of them to list.

    Returns
    -------
    Listing
        A row for each beta of the canonical response. Derivatives, parametric modulators, nuisance
        regressors and constants have none.
    """
    if pattern := settings.model_folder:
        if not (matching := [path for path in found if path.parent.match(pattern)]):
            raise InputError(
                f"--model-folder {pattern!r} matches no folder of an SPM.mat, such as {found[0].parent}."
            )
        found = matching
    betas, notes, problems = dict[Path, list[Row]](), list[str](), list[str]()
    owner: dict[str, Path] = {}
    for path in found:
        with collecting(problems), reading(path, "an estimated SPM model", "Estimate it again in SPM."):
            model = read_matlab_variables(str(path), squeeze_me=True, struct_as_record=False)["SPM"]
            if not hasattr(model, "Sess"):
                notes.append(f"{path} is not a first-level fMRI model, and is passed over.")
                continue
            if (other := owner.setdefault(str(np.ravel(model.xY.P)[0]), path)) != path:
                raise InputError(f"{path} and {other} are models of the same scans. {CHOOSE}")
            betas[path] = _betas(model, path, notes)
    raise_problems(problems)
    if not any(betas.values()):
        raise InputError(f"{folder} holds no first-level model with conditions. Give the folder that does.")
    places = _places(list(betas), folder)
    people = chosen_participants((place["sub"] for place in places), settings.participants)
    rows: list[Row] = [
        {"participant_id": place["sub"], "session": place["ses"] or None}
        | row
        | {"run": f"{place['run']}_{row['run']}".lstrip("_")}
        for place, own in zip(places, betas.values(), strict=True)
        for row in own
        if place["sub"] in people
    ]
    conditions = list(dict.fromkeys(str(row["condition"]) for row in rows))
    notes.append(
        f"{len(rows)} betas of the conditions {listed(conditions, 10)}, from {len(people)} participant(s): "
        f"{listed(sorted(people), 5)}."
    )
    # The betas of one run depend on each other, so they change places only among themselves.
    strata = ("session", "run") if all(row["session"] for row in rows) else ("run",)
    return Listing(rows, notes, ("--target", "condition", "--strata", *strata))


def _betas(model: Any, path: Path, notes: list[str]) -> list[Row]:
    if not hasattr(model, "Vbeta"):
        raise InputError(f"{path} is specified, but not estimated. Estimate it in SPM.")
    if not model.xBF.name.startswith("hrf"):
        raise InputError(
            f"{path} has the basis set {model.xBF.name!r}, in which no one beta is a condition's response. "
            "Use the canonical HRF, or write the table yourself."
        )
    rows, mask = list[Row](), path.with_name(Path(model.VM.fname).name)
    for run, session in enumerate(np.atleast_1d(model.Sess), 1):
        # Fc has an entry for each condition, and then any for their Volterra interactions.
        for condition, columns in zip(np.atleast_1d(session.U), np.atleast_1d(session.Fc), strict=False):
            column = int(np.ravel(session.col)[int(np.ravel(columns.i)[0]) - 1]) - 1
            name = " ".join(str(np.ravel(condition.name)[0]).split())
            image = path.with_name(Path(model.Vbeta[column].fname).name)
            if not np.any(model.xX.X[:, column]):
                notes.append(f"{path}: {name!r} has no event in run {run}, so its beta is passed over.")
            elif not os.path.lexists(image):
                raise InputError(f"{image} does not exist. Keep the beta images beside their SPM.mat.")
            else:
                rows.append({"run": str(run), "condition": name, "image": image})
    return [row | {"mask": mask if os.path.lexists(mask) else None} for row in rows]


def _places(models: Sequence[Path], folder: Path) -> list[dict[str, str]]:
    """Each model's `sub`, `ses` and `run`: from labels in its path, or else from the folder that differs."""

    def label(path: Path, key: str) -> str:
        return ["", *re.findall(rf"(?<![^\W_]){key}-([^\W_]+)", str(path))][-1]

    places = [{key: label(path, key) for key in ("sub", "ses", "run")} for path in models]
    if all(place["sub"] for place in places):
        places = [place | {"sub": f"sub-{place['sub']}"} for place in places]
    else:
        parts = [path.parent.relative_to(folder.parent).parts for path in models]
        differing = [names for names in zip(*parts, strict=False) if len(set(names)) > 1]
        if len(differing) > 1 or len(set(map(len, parts))) > 1:
            raise InputError(
                f"It is not clear which folder names the participant: {listed(list(map(str, models)), 4)}. "
                f"{CHOOSE} Or name their folders sub-01, sub-02 and so on."
            )
        places = [{"sub": name, "ses": "", "run": ""} for name in (differing or [parts[0][:1]])[0]]
    first: dict[tuple[str, ...], Path] = {}
    raise_problems(
        f"{path} and {other} are both models of {place['sub']}. {CHOOSE}"
        for path, place in zip(models, places, strict=True)
        if (other := first.setdefault(tuple(place.values()), path)) != path
    )
    return places
