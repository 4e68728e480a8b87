"""The saved model: `model.json` and `arrays.npz`, with no pickle."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.machines import Spread
from nipype_pronto.core.model.calibration import Calibration
from nipype_pronto.core.model.prediction import Predictor, Stage
from nipype_pronto.core.preprocessing.site_scales import SiteMaps
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.documents import FORMAT_VERSION, plain, read_document, write_document
from nipype_pronto.io.spaces import Space, space_from_json

MODEL_FOLDER = "model"
STAGE_ARRAYS = ("mean", "factors", "weights", "directions", "offsets")


@dataclass(frozen=True)
class SavedModality:
    """Where a stage's features are in a sample."""

    name: str
    space: Space
    indices: Ints
    columns: tuple[str, ...]
    ranges: dict[str, Any] = field(default_factory=dict)
    """What new samples in the training units stay within. A model need not have them."""


@dataclass(frozen=True)
class Reading:
    """How the training table was read, so that a new one is read alike."""

    target: str
    classes: list[str]
    confounds: dict[str, list[str]]
    """Name to levels; none for a numeric column."""
    image: list[str] | None
    """None for a file with a volume per row, which belongs to the training table alone."""
    groups: str | None
    strata: list[str]
    task: dict[str, Any]
    average: str
    participants: list[str]
    missing: list[str]
    """The codes that mean a missing value."""
    harmonise: str | None = None
    """The confound that holds the sites. Formats 1 and 2 have none."""
    scans: list[str] | None = None
    """Checksums of the training scans, which a model of one person goes by in place of `participants`."""
    class_names: dict[str, str] = field(default_factory=dict)
    """The class that each code in the table stands for."""


@dataclass(frozen=True)
class SavedModel:
    predictor: Predictor
    modalities: list[SavedModality]
    reading: Reading
    withheld: str | None = None
    """Why it cannot predict, if maps that it needs were left out."""


def save_model(model: SavedModel, folder: Path) -> None:
    """Write the model into a new folder."""
    predictor, arrays, modalities = model.predictor, dict[str, Any](), []
    for index, (stage, modality) in enumerate(zip(predictor.stages, model.modalities, strict=True)):
        named = {name: getattr(stage, name) for name in STAGE_ARRAYS} | {"indices": modality.indices}
        named |= {
            f"site_{name}": values for name, values in (vars(stage.sites) if stage.sites else {}).items()
        }
        arrays |= {f"{index}.{name}": values for name, values in (named | stage.steps).items()}
        described = {"name": modality.name, "columns": modality.columns, "space": modality.space.to_json()}
        modalities.append(
            described | {"steps": list(stage.steps), "scale": stage.scale, "ranges": modality.ranges}
        )
    folder.mkdir()
    np.savez(folder / "arrays.npz", **arrays)
    spreads = [
        {key: value for key, value in asdict(one).items() if key != "directions"} for one in predictor.spreads
    ]
    content = {
        "format_version": FORMAT_VERSION,
        "reading": asdict(model.reading),
        "intercept": predictor.intercept,
    }
    content |= {"coding": asdict(predictor.coding), "spreads": spreads, "modalities": modalities}
    content |= {"calibration": predictor.calibration and asdict(predictor.calibration)}
    content |= {"withheld": model.withheld}
    write_document(folder / "model.json", content | {"sha256": _checksum(content, folder)})


def load_model(results: str | Path) -> SavedModel:
    """Read the model of a results folder, or the model's own folder."""
    folder = Path(results) if (Path(results) / "model.json").exists() else Path(results) / MODEL_FOLDER
    if not folder.exists() and (member := min(Path(results).glob(f"*/*/{MODEL_FOLDER}"), default=None)):
        raise InputError(f"{results} holds several models. Give one of them, such as {member.parent}.")
    content = read_document(folder / "model.json")
    try:
        if content.pop("sha256") != _checksum(content, folder):
            raise ValueError("model.json or arrays.npz has changed since it was saved")
        with np.load(folder / "arrays.npz") as arrays:
            model = _model(*_migrated(content, dict(arrays)))
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"The model in {folder} is damaged: {error}. Copy it again, or train it again."
        ) from None
    if model.withheld:
        raise InputError(f"{folder}: {model.withheld}")
    return model


def _migrated(content: dict[str, Any], arrays: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The content and arrays of any format, as the present one has them."""
    if content["format_version"] == 1:
        reading = content["reading"] | {"missing": []}
        content = content | {"reading": reading, "calibration": None, "withheld": None}
        no_offsets = np.zeros((len(content["intercept"]), 0))
        arrays = arrays | {f"{index}.offsets": no_offsets for index in range(len(content["modalities"]))}
    return content, arrays


def _model(content: dict[str, Any], arrays: dict[str, Any]) -> SavedModel:
    stages, modalities = [], []
    for index, one in enumerate(content["modalities"]):
        named = {name: arrays[f"{index}.{name}"] for name in STAGE_ARRAYS}
        steps = {name: arrays[f"{index}.{name}"] for name in one["steps"]}
        sites = None
        if f"{index}.site_factors" in arrays:
            sites = SiteMaps(*(arrays[f"{index}.site_{part.name}"] for part in fields(SiteMaps)))
        stages.append(Stage(**named, steps=steps, scale=float(one["scale"]), sites=sites))
        space = space_from_json(one["space"])
        indices, ranges = arrays[f"{index}.indices"], one.get("ranges", {})
        modalities.append(SavedModality(one["name"], space, indices, tuple(one["columns"]), ranges))
    coding = DesignCoding(*(tuple(map(_numbers, content["coding"][part])) for part in ("means", "factors")))
    spreads = [
        Spread(
            float(one["floor"]),
            float(one["prior"]),
            np.empty(0),
            _numbers(one["shifts"]),
            _numbers(one["signs"]),
        )
        for one in content["spreads"]
    ]
    reading, fitted = Reading(**content["reading"]), content["calibration"]
    calibration = fitted and Calibration(float(fitted["slope"]), _numbers(fitted["offsets"]))
    uncalibrated = bool(reading.classes and spreads)
    predictor = Predictor(stages, _numbers(content["intercept"]), coding, spreads, calibration, uncalibrated)
    return SavedModel(predictor, modalities, reading, content["withheld"])


def _numbers(values: list[float]) -> np.ndarray:
    return np.array([float(value) for value in values])


def _checksum(content: dict[str, Any], folder: Path) -> str:
    """Of the arrays and the JSON's values, since one wrong digit would still give plausible predictions."""
    with (folder / "arrays.npz").open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(plain(content)).encode())
    return digest.hexdigest()
