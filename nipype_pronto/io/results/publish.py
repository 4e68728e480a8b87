"""Put a set of files into a results folder, whole or not at all.

Files are written to a staging folder first. One atomic write of the manifest then commits to the swap,
and every step after it can be repeated, so the next use of the folder finishes a swap that was killed.
"""

import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.folders import owning
from nipype_pronto.io.results.manifest import Manifest, checksum, load_manifest
from nipype_pronto.io.store.stamps import files_read

COMPLETE_MARK = "results.json"
USUAL_FILES = (COMPLETE_MARK, "predictions.tsv", "dataset_description.json", "report.html")
_LOCK = ".nipype_pronto/lock"
_STAGING = ".nipype_pronto/staging"


def check_destination(out_dir: Path) -> None:
    """Create the folder, and refuse it if it is unwritable, in use, or has a user's file in the way."""
    with owning(folder := Path(out_dir).resolve(), _LOCK):
        _refuse_clashes(folder, USUAL_FILES, _settle(folder).replaced_by("results"))


def check_inputs_stay(out_dir: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse a folder in which new results would take the place of one of their own inputs."""
    replaced = {(out_dir / name).resolve() for name in load_manifest(out_dir).replaced_by("results")}
    files = {file for path in inputs for file in files_read(str(path))} if replaced else set()
    raise_problems(
        f"{file} is an input, and also one of the earlier results in {out_dir}, which the new ones would "
        "replace. Choose another output folder, or give a copy of the file."
        for file in sorted(files)
        if Path(file).resolve() in replaced
    )


@contextmanager
def publishing(out_dir: Path, kind: str = "results") -> Iterator[Path]:
    """Yield an empty folder whose files move into `out_dir` if the block succeeds.

    Parameters
    ----------
    out_dir
        The folder to publish in. `results.json` arrives last.
    kind
        One of `manifest.KINDS`. The files take the place of the earlier ones of this kind, and of no others.
        An earlier file that was edited since is kept, with `.edited` in its name.
    """
    with owning(folder := Path(out_dir).resolve(), _LOCK):
        old = _settle(folder)
        if kind == "added" and not (folder / COMPLETE_MARK).is_file():
            raise InputError(f"{folder} has no {COMPLETE_MARK}. Give the folder of a finished analysis.")
        staging = folder / _STAGING
        staging.mkdir()
        try:
            yield staging
            paths = sorted(path for path in staging.rglob("*") if not path.is_dir())
            new = {path.relative_to(staging).as_posix(): checksum(path) for path in paths}
            replaced, written = set(old.replaced_by(kind)), old.written_checksums(folder)
            _refuse_clashes(folder, new, replaced)
            kept = old.kept | {
                _keep(folder, name): name
                for name in sorted(replaced)
                if (folder / name).is_file()
                and checksum(folder / name) not in (written.get(name), new.get(name))
            }
            files = {
                key: [name for name in names if name not in replaced] for key, names in old.files.items()
            }
            checksums = {name: value for name, value in written.items() if name not in replaced} | new
            outgoing = sorted(replaced - new.keys())
            Manifest(files | {kind: list(new)}, checksums, kept, list(new), outgoing).save(folder)
        finally:
            _settle(folder)


def kept_notice(folder: Path, name: str, copy: str) -> str:
    """What to tell the user of a file that was kept."""
    return f"{folder / name} may hold edits of yours, so it was kept as {folder / copy}."


def _keep(folder: Path, name: str) -> str:
    """Copy a file to a name that is free, and return that. The copy is the user's, and is never removed."""
    stem, dot, ending = Path(name).name.partition(".")
    marks = (".edited" + (f"-{number}" if number > 1 else "") for number in count(1))
    names = (Path(name).with_name(stem + mark + dot + ending).as_posix() for mark in marks)
    copy = next(one for one in names if not os.path.lexists(folder / one))
    shutil.copy2(folder / name, folder / copy)
    logging.getLogger("nipype.interface").info(kept_notice(folder, name, copy))
    return copy


def _settle(folder: Path) -> Manifest:
    """Finish the swap that the manifest commits to, if any, and discard whatever else is staged."""
    manifest, staging = load_manifest(folder), folder / _STAGING
    if manifest.incoming or manifest.outgoing:
        if (staging / COMPLETE_MARK).exists() and COMPLETE_MARK in manifest.incoming:
            (folder / COMPLETE_MARK).unlink(missing_ok=True)
        for name in sorted(manifest.outgoing, key=lambda name: name != COMPLETE_MARK):
            _remove(folder, name)
        for name in sorted(manifest.incoming, key=lambda name: name == COMPLETE_MARK):
            if (staging / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(folder / name)
        manifest.incoming, manifest.outgoing = [], []
        manifest.save(folder)
    shutil.rmtree(staging, ignore_errors=True)
    return manifest


def _remove(folder: Path, name: str) -> None:
    """Remove a file, and the subfolders that this leaves empty."""
    if (folder / name).is_file() or (folder / name).is_symlink():
        (folder / name).unlink()
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _refuse_clashes(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    clashes = set()
    for name in names:
        path = folder / name
        if os.path.lexists(path) and (name not in ours or path.is_dir()):
            clashes.add(path)
        for parent in (folder / parent for parent in Path(name).parents[:-1]):
            if parent.is_symlink() or parent.is_file():
                clashes.add(parent)
    raise_problems(
        f"{path} is in the way of the results, and is not on record as a file that they may replace. "
        "Move it, or choose another output folder."
        for path in sorted(clashes)
    )
