"""The list of the files that this program wrote in a folder, and of what they held."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from nipype_pronto.errors import InputError
from nipype_pronto.io.folders import write_whole

MANIFEST = ".nipype_pronto/manifest.json"
KINDS = ("results", "added", "study", "comparison", "graph")
"""The sets of files that can share a folder. `added` is the report, which goes when its results do."""
# Release 0.1 listed every set as results, and kept no checksums.
_MARKS = {"samples.tsv": "study", "comparison.tsv": "comparison", "graph.dot": "graph"}
_COPY_SECONDS = 10


@dataclass
class Manifest:
    """Names are relative to the folder."""

    files: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    checksums: dict[str, str] | None = field(default_factory=dict)
    """None in a manifest of release 0.1."""
    kept: dict[str, str] = field(default_factory=dict)
    """The copy of each edited file that was replaced, and the name that it had."""
    # Not empty only during a swap.
    incoming: list[str] = field(default_factory=list)
    outgoing: list[str] = field(default_factory=list)

    def replaced_by(self, kind: str) -> list[str]:
        """The files that a new set of this kind takes the place of."""
        return self.files[kind] + (self.files["added"] if kind == "results" else [])

    def save(self, folder: Path) -> None:
        """Write the manifest, whole or not at all."""
        content = {key: value for key, value in vars(self).items() if key != "files" and value is not None}
        write_whole(folder / MANIFEST, json.dumps(self.files | content, indent=1))

    def written_checksums(self, folder: Path) -> dict[str, str]:
        """What each file held when it was written, where that is known.

        With no checksums on record, a file counts as unchanged if it is no newer than the manifest. A copy of
        the folder would hide an edit from that test, so a study and prose, which invite edits, never count.
        """
        if self.checksums is not None:
            return self.checksums
        latest = (folder / MANIFEST).stat().st_mtime + _COPY_SECONDS
        paths = {name: folder / name for kind in KINDS if kind != "study" for name in self.files[kind]}
        return {
            name: checksum(path)
            for name, path in paths.items()
            if path.is_file() and path.suffix != ".md" and path.stat().st_mtime <= latest
        }


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_manifest(folder: Path) -> Manifest:
    """The manifest of a folder, without any name that leads out of it. It is empty if there is none."""
    folder = folder.resolve()
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        lists = {
            key: [name for name in content.get(key, []) if _is_inside(folder, name)]
            for key in (*KINDS, "incoming", "outgoing")
        }
        checksums = dict(content["checksums"]) if "checksums" in content else None
        kept = dict(content.get("kept", {}))
    except (FileNotFoundError, NotADirectoryError):
        return Manifest()
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder / MANIFEST}, the list of earlier results, is damaged. Choose another output folder."
        ) from error
    for mark, kind in _MARKS.items():
        if checksums is None and mark in lists["results"]:
            lists[kind], lists["results"] = lists["results"], []
    return Manifest(
        {kind: lists[kind] for kind in KINDS}, checksums, kept, lists["incoming"], lists["outgoing"]
    )


def _is_inside(folder: Path, name: str) -> bool:
    """Whether the name leads down from the folder, through no link."""
    path = folder / name
    return not Path(name).is_absolute() and ".." not in path.parts and path.parent.resolve() == path.parent
