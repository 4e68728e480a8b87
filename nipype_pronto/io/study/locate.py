"""From --image to the files of each row."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.cells import ReadingLog, Table, listing
from nipype_pronto.io.study.covariates import unique_name
from nipype_pronto.io.study.hemispheres import HEMI, hemisphere_paths
from nipype_pronto.io.study.sources import split_frame, split_variable

Paths = tuple[str, ...]
"""One file, or the left and the right hemisphere's. Empty where they were not found."""
PathPattern = tuple[str | int, ...]
"""The pieces of a path: text, and columns whose cells are filled in. With no column, it is one file."""

_BRACES = re.compile(r"\{([^{}]*)\}")
_AFNI_SUB_BRICK = re.compile(r".+\.nii(\.gz)?'?\[[^/]+\]'?", re.IGNORECASE)
_WILDCARD = "\0"
"""Stands for a pattern's `*`, so that one in a cell stays a plain character."""


class Located(NamedTuple):
    """A row's files, and the part of them that it names."""

    paths: Paths
    volume: int | None = None
    """Counted from 0, where SPM's `file.nii,1` counts from 1."""
    variable: str | None = None
    """As in `file.mat:NAME`."""


def pattern_columns(*patterns: PathPattern) -> list[int]:
    """The columns that some patterns read."""
    return [piece for pattern in patterns for piece in pattern if isinstance(piece, int)]


def parse_images(table: Table, sources: Sequence[str], log: ReadingLog) -> dict[str, PathPattern]:
    """Interpret each --image as a column, a pattern or a 4-D file, under a modality name of its own."""
    named = [_split_name(table, source) for source in sources]
    taken = [name for name, _ in named if name]
    if len(set(taken)) < len(taken):
        log.problems.append(f"--image gives one name to several modalities ({listing(taken)}). Rename one.")
    patterns = {}
    for position, (name, source) in enumerate(named):
        if not name:
            others = [other for _, other in named[:position] + named[position + 1 :]]
            column = table.find(source)
            name = _distinctive_word(source, others) if column is None else table.header[column]
            taken.append(name := unique_name(name, taken))
        if pattern := parse_files(table, source, "--image", log):
            patterns[name] = pattern
    return patterns


def _split_name(table: Table, source: str) -> tuple[str, str]:
    named = re.fullmatch(r"([\w -]+)=(.+)", source)
    if not named or table.find(source) is not None or os.path.lexists(table.folder / source.split("/")[0]):
        return "", source
    return named[1], named[2]


def _distinctive_word(source: str, others: Sequence[str]) -> str:
    """The first word of a path that the other modalities' paths lack."""
    own, *rest = (re.findall(r"[^\W_]+", _BRACES.sub("/", text)) for text in (source, *others))
    return next((word for word in own if rest and not any(word in words for words in rest)), "image")


def parse_files(table: Table, source: str, option: str, log: ReadingLog) -> PathPattern:
    """Interpret a column name, a pattern or a path. It is empty if a column is not there."""
    if (column := table.find(source)) is not None:
        return (column,)
    known = len(log.problems)
    if not re.search(r"[{./\\]", source):
        log.problems.append(table.lacks(source, option))
    texts = _BRACES.split(source.replace("*", _WILDCARD))
    pieces: list[str | int] = [texts[0]]
    for name, text in zip(texts[1::2], texts[2::2], strict=True):
        if (column := table.find(name)) is None and f"{{{name}}}" != HEMI:
            log.problems.append(table.lacks(name, f"{option} {source}"))
        pieces += [HEMI if column is None else column, text]
    return tuple(piece for piece in pieces if piece != "") if len(log.problems) == known else ()


def locate(table: Table, pattern: PathPattern, log: ReadingLog, *, distinct: bool = True) -> list[Paths]:
    """Each row's whole files, such as runs. They must exist and, if `distinct`, be in one row each."""
    located = locate_volumes(table, pattern, log, distinct=distinct)
    log.problems += [
        f"{table.where(row)}: {one.paths[0]},{one.volume + 1} is one volume, but a whole run is needed. "
        "Give one row for each run, and drop the comma and the number."
        for row, one in enumerate(located)
        if one.volume is not None
    ]
    log.problems += [
        f"{table.where(row)}: a run cannot name a variable. Save {one.variable} in a file of its own."
        for row, one in enumerate(located)
        if one.variable
    ]
    return [one.paths for one in located]


def locate_volumes(
    table: Table, pattern: PathPattern, log: ReadingLog, *, distinct: bool = True
) -> list[Located]:
    """Each row's files, or the one 4-D file, with any volume or variable that follows the path."""
    names_in, per_row = cache(_names_in), bool(pattern_columns(pattern))
    # A column of paths in a joined table starts at that table.
    column = pattern[0] if len(pattern) == 1 and isinstance(pattern[0], int) else None
    origin = table.origin(column)
    first_row: dict[object, int] = {}
    located: list[Located] = []
    for row in range(len(table) if per_row else 1):
        text = "".join(piece if isinstance(piece, str) else table.cells[piece][row] for piece in pattern)
        text, volume = split_frame(text)
        text, variable = split_variable(text)
        try:
            if _AFNI_SUB_BRICK.fullmatch(text):
                raise InputError(
                    f"{text} ends in AFNI's sub-brick selector. Give the volume's number after a comma, "
                    "counted from 1: file.nii,3 for file.nii[2]."
                )
            paths = _resolve(origin.folder, text, names_in)
            for path in paths:
                first = first_row.setdefault((file_identity(path), volume or 0, variable), row)
                if first != row and distinct:
                    if (line := origin.lines[first]) == origin.lines[row]:
                        raise InputError(f"{path} matches several visits in --join. Add a session column.")
                    raise InputError(f"{path} is also the file of row {line}. Keep one of them.")
        except InputError as error:
            place = table.where(row, column) if per_row else table.name
            log.problems.append(f"{place}: {error}".replace(_WILDCARD, "*"))
            paths, volume = (), None
        located.append(Located(paths, volume, variable))
    return located


def _resolve(folder: Path, text: str, names_in: Callable[[Path], str]) -> Paths:
    """The paths that a cell or a filled pattern stands for."""
    if "\\" in text and not os.path.lexists(folder / text):
        text = text.replace("\\", "/")
    if re.match(r"[A-Za-z]:/", text) and os.name != "nt":
        raise InputError(f"{text} is on a Windows drive. Give the path from the table's folder instead.")
    text = os.path.expanduser(text)  # noqa: PTH111  Path.expanduser raises for a name like ~scan.nii.
    paths = []
    for one in hemisphere_paths(
        str(folder / text), exists=lambda one: any(map(os.path.lexists, _glob(Path(one), names_in)))
    ):
        if len(matches := _glob(Path(one), names_in)) != 1:
            raise InputError(
                f"{one} matches {len(matches)} files, not one. "
                + (f"Narrow it to one of: {listing(matches, 3)}." if matches else "Check the pattern.")
            )
        paths.append(str(matches[0]))
    return tuple(paths)


def _names_in(folder: Path) -> str:
    """A folder's names between slashes, as one text, which is quick to search once per row."""
    with suppress(OSError):
        names = sorted(entry.name for entry in os.scandir(folder) if not entry.name.startswith("."))
        return "/".join(["", *names, ""])
    return ""


def _glob(pattern: Path, names_in: Callable[[Path], str]) -> list[Path]:
    """Like `glob`, but each folder is listed once, and `sub-1*` does not match `sub-10`."""
    if _WILDCARD not in str(pattern):
        return [pattern]
    paths = [Path()]
    for part in pattern.parts:
        if _WILDCARD not in part:
            paths = [path / part for path in paths]
            continue
        pieces = re.split(f"{_WILDCARD}+", part)
        edge = r"(?!(?<=\d)\d)"
        name_pattern = re.compile(f"{edge}.*{edge}".join(map(re.escape, pieces)))
        paths = [
            path / name
            for path in paths
            for name in _containing(names_in(path), pieces)
            if name_pattern.fullmatch(name)
        ]
    paths = [path for path in paths if os.path.lexists(path)]
    return [path for path in paths if path.suffix != ".hdr" or path.with_suffix(".img") not in paths]


def _containing(names: str, pieces: list[str]) -> Iterator[str]:
    """The names that hold the piece most likely to be rare: an id, with its digits."""
    piece = max(pieces, key=lambda piece: (sum(map(str.isdigit, piece)), len(piece)))
    end = 0
    while 0 <= (at := names.find(piece, end + 1)) < len(names):
        end = names.find("/", at)
        yield names[names.rfind("/", 0, at) + 1 : end]


def file_identity(path: str) -> object:
    """A key that is equal for links to one file, and for a .hdr and its .img. The file must exist."""
    data = re.sub(r"\.hdr(\.gz)?$", r".img\1", path)
    try:
        status = [os.stat(one) for one in {path: 0, data: 0}][-1]  # noqa: PTH116
    except FileNotFoundError as error:
        if Path(error.filename).is_symlink():
            raise InputError(
                f"{error.filename} is a link with no content. Fetch it (datalad get, or git annex get)."
            ) from None
        raise InputError(f"{error.filename} does not exist. Relative paths start at the table.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{listing([repr(path)])} cannot be used as a file ({type(error).__name__})."
        ) from None
    if not S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a file. Give the path of the file itself.")
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(data)
