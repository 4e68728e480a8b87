"""The files that a path stands for, and signs that they have changed, for the cache."""

import html
import mmap
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from zlib import crc32

import nipype_pronto
from nipype_pronto.io.study.hemispheres import spellings
from nipype_pronto.io.study.sources import ModalitySource

Stamp = tuple[str, int, int, int]
PAIR_ENDINGS = [
    case(one) + gz for one in ("hdr", "img", "mat") for case in (str, str.upper) for gz in ("", ".gz")
]
_EXTERNAL_FILE = re.compile(rb"""ExternalFileName\s*=\s*(["'])(.*?)\1""")


def files_read(path: str) -> list[str]:
    """List the files that reading a path may open.

    Parameters
    ----------
    path
        A sample, mask, atlas or other input, perhaps with `{hemi}`.

    Returns
    -------
    list of str
        Those that exist: both hemispheres, both halves of a .hdr/.img pair, and the external data
        of GIFTI, EEGLAB and split FIF files.
    """
    named = [path]
    if not os.path.exists(path):  # noqa: PTH110
        path = path.strip().replace("\\", "/")  # As a sample's path is read.
        named = sorted({one for pair in spellings(path) for one in pair})
    return [file for one in named for file in _with_companions(one) if os.path.exists(file)]  # noqa: PTH110


def _with_companions(path: str) -> list[str]:
    stem, dot, ending = path.removesuffix(".gz").rpartition(".")
    if ending.lower() in ("hdr", "img"):
        return [stem + dot + one for one in PAIR_ENDINGS]
    if ending.lower() == "gii" and os.path.exists(path):  # noqa: PTH110
        return [path, *_external_files(_stamp(path))]
    if ending == "set":  # EEGLAB may keep the values beside the header.
        return [path, f"{stem}.fdt"]
    if ending == "fif":  # MNE continues a file of over 2 GB in others.
        return [path, *takewhile(os.path.exists, (_fif_part(path, number) for number in count(1)))]
    return [path]


def _fif_part(path: str, number: int) -> str:
    """The name of a later part of a split file, in BIDS's naming or else in Neuromag's."""
    if "_split-01_" in path:
        return path.replace("_split-01_", f"_split-{number + 1:02d}_")
    stem, dot, ending = path.rpartition(".")
    return f"{stem}-{number}{dot}{ending}"


@cache
def _external_files(stamp: Stamp) -> list[str]:
    """The files in which a GIFTI file keeps its arrays. Parsing it would decode those that it holds."""
    path, names = stamp[0], []
    # The reader says what is wrong with a file that is empty or unreadable.
    with (
        suppress(OSError, ValueError),
        Path(path).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        names = [html.unescape(os.fsdecode(name)) for _, name in _EXTERNAL_FILE.findall(content) if name]
    return [str(Path(path).parent / name) for name in dict.fromkeys(names)]


def sample_files(modalities: Iterable[ModalitySource]) -> list[str]:
    """The paths of the samples' images."""
    return [path for modality in modalities for source in modality.sources for path in source.paths]


def file_stamps(path: str) -> list[Stamp]:
    """Describe a file so that any change to it shows, without reading it.

    Parameters
    ----------
    path
        As for `files_read`.

    Returns
    -------
    list of tuple
        The path, size and two times of each file that is read. Empty if there is none.
    """
    return [_stamp(one) for one in files_read(path)]


def file_version(path: str) -> str:
    """The sizes and dates of what is read for a path, or "" if it is gone.

    Unlike `file_stamps` it stays the same when a DataSink makes a hard link to the file.
    """
    return " ".join(f"{size}@{modified}" for _, size, modified, _ in file_stamps(path))


def _stamp(path: str) -> Stamp:
    # The time of the last change of status gives away a copy that kept its size and its date.
    status = os.stat(path)  # noqa: PTH116
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def code_stamp() -> int:
    """A checksum of this package's code, so that an upgrade reuses nothing."""
    files = sorted(Path(nipype_pronto.__file__).parent.rglob("*.py"))
    return crc32(b"".join(file.read_bytes() for file in files))
