"""Versioned JSON documents: `results.json` and `model.json`."""

import json
import math
import platform
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto import __version__
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.predictions import table_intervals
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.tables import read_written_table

FORMAT_VERSION = 4
LIBRARIES = ("nipype_pronto", "nipype", "nibabel", "numpy", "scipy")


def write_summary(folder: Path, kind: str, study: Study, content: dict[str, Any]) -> dict[str, Any]:
    """Write `results.json`, with the header that every kind has, and mark the folder as a BIDS derivative.

    The scores' intervals are computed from the folder's `predictions.tsv`, so write that first.
    """
    made_by = [{"Name": "nipype_pronto", "Version": __version__}]
    description = {"Name": "nipype_pronto results", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    write_document(folder / "dataset_description.json", description | {"GeneratedBy": made_by})
    versions = {name: import_module(name).__version__ for name in LIBRARIES}
    content = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "task": "classification" if study.samples.classes else "regression",
        "target": study.target_name,
        "classes": study.samples.classes,
        "design": _count_design(study.samples),
        **content,
        "left_out": study.left_out,
        "versions": {"python": platform.python_version()} | versions,
    }
    if (predictions := folder / "predictions.tsv").exists():
        content["score_intervals"] = table_intervals(read_written_table(predictions), content)
    write_document(folder / "results.json", content)
    return content


def _count_design(samples: Samples) -> dict[str, int | None]:
    """How many samples the table gave before any averaging, and how many units of each kind it named."""
    order = samples.order
    has_runs = order is not None and (order.certain or order.expected or order.folds_by_run)
    codes = {
        "participants": samples.participants,
        "groups": samples.groups,
        "runs": order.runs if order and has_runs else None,
        "blocks": samples.blocks,
    }
    counts = {name: None if values is None else len(np.unique(values)) for name, values in codes.items()}
    return {"samples": len(samples)} | counts


def write_document(path: Path, content: dict[str, Any]) -> None:
    """Write strict JSON, in which a number that is not defined is null."""
    text = json.dumps(plain(content), indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_document(path: Path) -> dict[str, Any]:
    """Read a document that this release understands."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist. Give the results folder of a finished run.") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or was not written by nipype_pronto ({error}).") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade nipype_pronto."
        )
    return content


def damaged(path: Path, finding: str) -> str:
    """The message for a file of a results folder that is not as its run left it."""
    return f"{path} {finding}. Restore it from a copy, or run the analysis again."


def plain(value: Any) -> Any:
    """The value in the types that JSON has."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else repr(value)
