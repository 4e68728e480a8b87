"""What passes between the nodes of one run: a folder with a record and its origin, beside any large files.

Nipype deletes the files that a node does not declare, but keeps a declared folder whole. Saved results and
models do not use this format.
"""

import hashlib
import json
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from nipype_pronto.errors import InputError
from nipype_pronto.io.folders import write_whole
from nipype_pronto.io.store.stamps import file_version

RECORD = "record.pickle"
ORIGIN = "origin.json"
WRITERS = {
    "samples": "ReadTable or CollectSamples",
    "sources": "ReadTable or CollectSamples",
    "store": "MaskImages",
    "kernel": "ComputeKernel",
    "model": "a training Interface, such as TrainSVM",
    "validation": "CrossValidate",
    "weights": "RecoverWeights",
    "pvalues": "MapPValues",
    "region_scores": "ScoreRegions",
    "sphere_scores": "MapSearchlight",
    "part": "each shard",
}
"""What writes each kind of record."""


@dataclass(frozen=True)
class Origin:
    """Where a record came from."""

    kind: str
    """The name of the output that it is, such as `kernel`."""
    identity: str
    """The same for records that can stand for each other, wherever and whenever they were written."""
    lineage: dict[str, str]
    """The identity of this record and of each that led to it, by output name, such as `kernel`."""
    inputs: dict[str, str]
    """A digest of each input of the step that wrote it."""
    files: dict[str, str]
    """The user's files among those inputs, each with its `file_version`."""
    records: dict[str, str]
    """The folders of the records among those inputs, each with its identity."""
    needs: list[str]
    """Those of the folders that are read again whenever this record is used."""

    def save(self, folder: str) -> None:
        """Complete the record in the folder."""
        write_whole(Path(folder, ORIGIN), json.dumps(vars(self), indent=1))


def save_record(record: object, folder: Path) -> str:
    """Write a record, and return its folder. It is complete once it has an origin too."""
    folder.mkdir(exist_ok=True)
    (folder / ORIGIN).unlink(missing_ok=True)
    with (folder / RECORD).open("wb") as file:
        _dump(record, file)
    return str(folder.absolute())


def load_record(folder: str | Path, expected: type = object) -> Any:
    """Read a record from this run's own work folder, which Nipype fills with pickles too."""
    with (Path(folder) / RECORD).open("rb") as file:
        record = pickle.load(file)
    if not isinstance(record, expected):
        raise InputError(f"{folder} holds {type(record).__name__}, where {expected.__name__} is expected.")
    return record


def digest(value: object) -> str:
    """A checksum that equal values share, in any process."""
    _dump(value, buffer := BytesIO())
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def _dump(value: object, file: BinaryIO) -> None:
    pickler = pickle.Pickler(file, protocol=5)
    pickler.fast = True  # No memo: it would record which equal strings are one object.
    pickler.dump(value)


def load_origin(folder: str) -> Origin:
    """The origin of the record in the folder."""
    try:
        return Origin(**json.loads(Path(folder, ORIGIN).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        raise InputError(
            f"{folder} does not hold the output of a finished step. Run the step that writes it again."
        ) from None


def check_kind(folder: str, name: str) -> None:
    """Refuse a path that is not the kind of record that the input of this name takes."""
    kind = "part" if name == "parts" else name
    if Path(folder).is_file():
        found = "is a file" + ", which `kernel_file` would take" * (kind == "kernel")
    elif not Path(folder, ORIGIN).exists():
        found = "does not hold the output of a finished step"
    elif (held := load_origin(folder).kind) != kind:
        found = f"is the `{held}` of {WRITERS[held]}"
    elif not Path(folder, RECORD).exists():
        found = "has lost its files"
    else:
        return
    raise InputError(f"`{name}` is {folder}, which {found}. Give it the `{kind}` of {WRITERS[kind]}.")


def check_current(folder: str) -> None:
    """Refuse a record whose step has since been given other records or files, and has not run again.

    When a job dies before it starts, Nipype's batch plugins pass on the last run's outputs as new ones.
    """
    origin = load_origin(folder)
    changed = [
        path
        for path, identity in origin.records.items()
        if Path(path, ORIGIN).exists() and load_origin(path).identity != identity
    ]
    changed += [path for path, version in origin.files.items() if file_version(path) not in (version, "")]
    if changed:
        raise InputError(
            f"The `{origin.kind}` in {folder} is out of date: {changed[0]} has changed since it was made. "
            "If the job that makes it was cancelled or failed to start, see its log. Then run again."
        )


def join_lineages(records: Mapping[str, str]) -> dict[str, str]:
    """The lineage of a step's input records, which must agree wherever they have a step in common.

    Parameters
    ----------
    records
        Each record's folder, and the name of the input that takes it.

    Returns
    -------
    dict
        The identity of each record that they come from, by output name.
    """
    lineage: dict[str, str] = {}
    first: dict[str, str] = {}
    for folder, name in records.items():
        origin = load_origin(folder)
        _check_needs(folder, origin)
        # The latest step first, since that is the one that the user can see to differ.
        for step, identity in reversed(origin.lineage.items()):
            other = first.setdefault(step, folder)
            if lineage.get(step, identity) != identity:
                raise InputError(
                    f"`{name}` ({folder}) and `{records[other]}` ({other}) do not come from the same "
                    f"`{step}`. Make both from one `{step}`. If a step ran twice in one folder, run the "
                    "steps after it again."
                )
        lineage |= origin.lineage
    return lineage


def _check_needs(folder: str, origin: Origin) -> None:
    for needed in origin.needs:
        found = load_origin(needed) if Path(needed, ORIGIN).exists() else None
        if not found or found.identity != origin.records[needed]:
            raise InputError(
                f"{folder} was made from {needed}, which has since been "
                f"{'overwritten by a run with other inputs' if found else 'removed'}. "
                "Run the steps from there on again, and give each analysis its own folder with run(cwd=...)."
            )
        _check_needs(needed, found)


def files_behind(folders: Iterable[str]) -> set[str]:
    """The user's files that were given to the steps that led to some records."""
    files, waiting, seen = set[str](), set(folders), set[str]()
    while waiting:
        seen.add(folder := waiting.pop())
        if Path(folder, ORIGIN).exists():
            origin = load_origin(folder)
            files.update(origin.files)
            waiting |= set(origin.records) - seen
    return files
