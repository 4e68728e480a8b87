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

RECORD = "record.pickle"
ORIGIN = "origin.json"


@dataclass(frozen=True)
class Origin:
    """Where a record came from."""

    identity: str
    """The same for records that can stand for each other, wherever and whenever they were written."""
    lineage: dict[str, str]
    """The identity of this record and of each that led to it, by output name, such as `kernel`."""
    inputs: dict[str, str]
    """A digest of each input of the step that wrote it."""
    files: list[str]
    """The user's files among those inputs."""
    records: list[str]
    """The folders of the records among those inputs."""
    needs: dict[str, str]
    """The folders that are read again whenever this record is used, and the identity that each must have."""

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
    except (FileNotFoundError, ValueError, TypeError):
        raise InputError(
            f"{folder} does not hold the output of a finished step. Run the step that writes it again."
        ) from None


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
    for needed, identity in origin.needs.items():
        found = load_origin(needed) if Path(needed, ORIGIN).exists() else None
        if not found or found.identity != identity:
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
