"""What a prediction records of the model that made it."""

from pathlib import Path
from typing import Any

from nipype_pronto.io.results.documents import read_document
from nipype_pronto.io.results.model import MODEL_FOLDER


def describe_saved_model(results: str | Path) -> dict[str, Any]:
    """The entry `model` of a prediction's `results.json`.

    Parameters
    ----------
    results
        What `load_model` was given: a results folder, or the model's own folder.

    Returns
    -------
    dict
        The `folder` and the model's `sha256`. For a results folder, also the title of its `machine`, its
        `n_samples` and its cross-validated `scores`.
    """
    folder = Path(results).resolve()
    if (folder / "model.json").exists():
        return {"folder": str(folder), "sha256": read_document(folder / "model.json")["sha256"]}
    record = {"folder": str(folder), "sha256": read_document(folder / MODEL_FOLDER / "model.json")["sha256"]}
    if not (folder / "results.json").exists():
        return record
    summary = read_document(folder / "results.json")
    return (
        record
        | {"machine": summary["machine"]["title"]}
        | {key: summary[key] for key in ("n_samples", "scores")}
    )
