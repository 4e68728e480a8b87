"""From --image to the files of each row."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from stat import S_ISREG
from typing import Any

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.cells import Findings, Table, listing
from nipype_pronto.io.study.covariates import unique_name

Paths = tuple[str, ...]
"""One file, or the left and the right hemisphere's. Empty where they were not found."""

_BRACES = re.compile(r"\{([^{}]*)\}")
_HEMISPHERES = (("L", "R"), ("lh", "rh"), ("left", "right"))
_WILDCARD = "\0"
"""Stands for a pattern's `*`, so that one in a cell stays a plain character."""


@dataclass(frozen=True)
class FileSpec:
    """Where a modality's files are. With no `columns`, the template is one file with a volume per row."""

    name: str
    template: str
    """A path, with {n} for the cell of column n."""
    columns: tuple[int, ...]

    @property
    def is_column(self) -> bool:
        return len(self.columns) == 1 and self.template == f"{{{self.columns[0]}}}"


def parse_images(table: Table, sources: Sequence[str], found: Findings) -> list[FileSpec]:
    """Interpret each --image as a column, a pattern or a 4-D file, and give it a name of its own."""
    named = [_split_name(table, source) for source in sources]
    taken = [name for name, _ in named if name]
    if len(set(taken)) < len(taken):
        found.problems.append(f"--image gives one name to several modalities ({listing(taken)}). Rename one.")
    specs = []
    for position, (name, source) in enumerate(named):
        spec = parse_files(table, source, "--image", found)
        if not name:
            others = [other for _, other in named[:position] + named[position + 1 :]]
            name = unique_name(spec.name or _telling_word(source, others), taken)
            taken.append(name)
        specs.append(replace(spec, name=name))
    return specs


def _split_name(table: Table, source: str) -> tuple[str, str]:
    named = re.fullmatch(r"([\w -]+)=(.+)", source)
    if not named or table.find(source) is not None or os.path.lexists(table.folder / source.split("/")[0]):
        return "", source
    return named[1], named[2]


def _telling_word(source: str, others: Sequence[str]) -> str:
    """The first word of a path that the other modalities' paths lack."""
    own, *rest = (re.findall(r"[^\W_]+", _BRACES.sub("/", text)) for text in (source, *others))
    return next((word for word in own if rest and not any(word in words for words in rest)), "image")


def parse_files(table: Table, source: str, option: str, found: Findings) -> FileSpec:
    """Interpret a column name, a pattern or a path."""
    if (column := table.find(source)) is not None:
        return FileSpec(table.header[column], f"{{{column}}}", (column,))
    columns = []

    def number(braces: re.Match[str]) -> str:
        if (column := table.find(braces[1])) is not None:
            columns.append(column)
            return f"{{{column}}}"
        if braces[1] != "hemi":
            found.problems.append(table.lacks(braces[1], f"{option} {source}"))
        return braces[0]

    if not re.search(r"[{./\\]", source):
        found.problems.append(table.lacks(source, option))
    return FileSpec("", _BRACES.sub(number, source.replace("*", _WILDCARD)), tuple(columns))


def locate(table: Table, spec: FileSpec, found: Findings, *, distinct: bool = True) -> list[Paths]:
    """Each row's files, or the one 4-D file. They must exist and, if `distinct`, be in one row each."""
    names_in = cache(_names_in)
    first_row: dict[object, int] = {}
    located: list[Paths] = []
    for row in range(len(table) if spec.columns else 1):
        paths: Paths = ()
        try:
            paths = _resolve(table.folder, _fill(table, spec.template, row), names_in)
            for path in paths:
                if (first := first_row.setdefault(file_identity(path), row)) != row and distinct:
                    raise InputError(
                        f"{path} is also the file of row {table.lines[first]}. Keep one of them."
                    )
        except InputError as error:
            found.problems.append(f"{table.where(row) if spec.columns else table.name}: {error}")
            paths = ()
        located.append(paths)
    return located


def _fill(table: Table, template: str, row: int) -> str:
    return re.sub(r"\{(\d+)\}", lambda braces: table.cells[int(braces[1])][row], template)


def _resolve(folder: Path, text: str, names_in: Callable[[Path], str]) -> Paths:
    """The paths that a cell or a filled pattern stands for."""
    if "\\" in text and not os.path.lexists(folder / text):
        text = text.replace("\\", "/")
    if re.match(r"[A-Za-z]:/", text) and os.name != "nt":
        raise InputError(f"{text} is on a Windows drive. Give the path from the table's folder instead.")
    text = os.path.expanduser(text)  # noqa: PTH111  Path.expanduser raises for a name like ~scan.nii.
    choices = [[text]]
    if "{hemi}" in text:
        choices = [[text.replace("{hemi}", side) for side in sides] for sides in _HEMISPHERES]
    for choice in choices:
        matches = [_glob(folder / one, names_in) for one in choice]
        if any(os.path.lexists(path) for paths in matches for path in paths):
            break
    else:
        choice, matches = [text], [_glob(folder / text, names_in)]
    for one, paths in zip(choice, matches, strict=True):
        if len(paths) != 1:
            raise InputError(
                f"{str(folder / one).replace(_WILDCARD, '*')} matches {len(paths)} files, not one. "
                + (f"Narrow it to one of: {listing(paths, 3)}." if paths else "Check the pattern.")
            )
    return tuple(str(paths[0]) for paths in matches)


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
    """What all the names of one file share. The file must be there."""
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


def open_series(path: str) -> tuple[Any, int]:
    """An image with its data unread, and its number of volumes."""
    import nibabel

    try:
        image: Any = nibabel.load(path)
        if isinstance(image, nibabel.GiftiImage):
            shapes = [array.dims for array in image.darrays]
            return image, shapes[0][1] if len(shapes) == 1 and len(shapes[0]) == 2 else len(shapes)
        if isinstance(image, nibabel.Cifti2Image):
            return image, image.shape[0]
        return image, int(image.shape[3]) if len(image.shape) > 3 else 1
    except Exception as error:  # A damaged header raises nearly anything.
        raise InputError(f"{path} cannot be read as an image ({error}). Check the file.") from None
