"""The array in a MATLAB file, among the other variables that toolboxes save with it."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.errors import InputError, listed, reading
from nipype_pronto.io.spaces.base import NamedArray, Values
from nipype_pronto.io.spaces.matrices import undirected_edges

NAME_VARIABLES = re.compile(r"name|label|roi|region|parcel|node", re.IGNORECASE)
DSI_STUDIO_TEXTS = ("name", "atlas", "report")
"""DSI Studio saves these as bytes."""
HEADER_BYTES = 128
AFFINE_ROWS = 4


def read_matlab_variables(path: str, **options: bool) -> dict[str, Any]:
    """The variables of a .mat file before format 7.3, read with these options of SciPy's `loadmat`."""
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(path)[0] == 2:
        raise InputError(f"{path} is in MATLAB's 7.3 format, which is not read. Save it with -v7.")
    return {name: value for name, value in loadmat(path, **options).items() if not name.startswith("__")}


def read_matlab_array(path: str, variable: str | None = None) -> NamedArray:
    """Read an array of numbers from a .mat file of any version.

    Parameters
    ----------
    path
        The file. The fields of its structures count as variables.
    variable
        The one to read, such as `fc` or `results.fc`. By default it is the only array, or else the only
        connectivity matrix.

    Returns
    -------
    NamedArray
        With the regions' names, if a variable lists them.
    """
    from pymatreader import read_mat

    # Its warnings are about variables that hold objects, which are of no use here.
    with reading(path, "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        _refuse_text(path)
        variables = dict(_variables(read_mat(path)))
        texts = {name: lines for name, value in variables.items() if (lines := _as_names(name, value))}
        arrays = {
            name: array
            for name, value in variables.items()
            if name not in texts and (array := _as_array(value)) is not None
        }
    if {"D.Fsample", "D.Nsamples"} <= variables.keys():
        raise InputError(
            f"{path} is the header of an SPM M/EEG dataset, which is not read. Turn it into images with "
            "SPM's Convert2Images."
        )
    if variable is not None and variable not in arrays:
        raise InputError(
            f"{path} has no array of numbers called {variable!r}. Its arrays are: "
            f"{listed(list(arrays)) or '(none)'}."
        )
    if "Z" in arrays and variable in (None, "Z") and {"names", "names2"} <= texts.keys():
        return _conn_matrix(arrays["Z"], texts["names"], texts["names2"], path)
    chosen = variable or _choose(arrays, list(variables), path)
    array = arrays[chosen]
    # Of a stack of matrices, the middle axis counts regions whichever way it is stacked.
    regions = array.shape[min(1, array.ndim - 1)]
    # Names that repeat are those of the regions' networks or lobes.
    lists = {
        lines
        for name, lines in texts.items()
        if len(lines) == len(set(lines)) == regions and NAME_VARIABLES.search(name)
    }
    notes = (f"Of the variables in files such as {path}, {chosen} was used.",) * (
        len(arrays) > 1 and variable is None
    )
    cells = isinstance(variables[chosen], list) and len(array) > 1
    return NamedArray(array, lists.pop() if len(lists) == 1 else (), notes, 0 if cells else None)


def _refuse_text(path: str) -> None:
    """Every binary version has a zero byte in its header."""
    with Path(path).open("rb") as file:
        start = file.read(HEADER_BYTES)
    if start and start.isascii() and b"\0" not in start and not start.startswith(b"MATLAB"):
        raise InputError(
            f"{path} is text, as from Octave's save or MATLAB's save -ascii. Save it with -v7, or end its "
            "name in .txt if it holds one array."
        )


def _variables(structure: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in structure.items():
        if isinstance(value, dict):
            yield from _variables(value, f"{prefix}{name}.")
        elif not name.startswith(("__", "#")):
            yield prefix + name, value


def _as_names(name: str, value: Any) -> tuple[str, ...]:
    """The names in a cell array or in lines of text. Other values have none."""
    if name in DSI_STUDIO_TEXTS and getattr(value, "dtype", None) == np.uint8 and value.ndim == 1:
        value = value.tobytes().decode(errors="replace")
    if isinstance(value, str):
        value = value.strip("\0\n").splitlines()
    if isinstance(value, list | np.ndarray) and np.iterable(value) and all(isinstance(v, str) for v in value):
        return tuple(str(line).strip() for line in value)
    return ()


def _as_array(value: Any) -> Values | None:
    """A dense array of several numbers, if the value is one. A cell array of matrices becomes a stack."""
    if isinstance(value, list) and value:
        cells = [cell for cell in map(_as_array, value) if cell is not None and cell.ndim == 2]
        alike = len(cells) == len(value) and len({cell.shape for cell in cells}) == 1
        return np.stack(cells) if alike else None
    if hasattr(value, "toarray"):
        value.tocsc().check_format()  # SciPy trusts the indices when it fills the array.
        value = value.toarray()
    return value if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 1 else None


def _choose(arrays: dict[str, Values], variables: list[str], path: str) -> str:
    """The variable that holds the sample."""
    if not arrays:
        raise InputError(
            f"{path} holds no array of numbers, among the variables {listed(variables) or '(none)'}. "
            "Save a plain array, as with save(file, 'matrix'); convert a table with table2array."
        )
    largest = max(arrays.values(), key=np.size)
    # A smaller square is no connectivity matrix if it is not symmetric, or could be an affine.
    matrices = [
        name
        for name, array in arrays.items()
        if array.ndim in (2, 3)
        and array.shape[1] in (array.shape[0], *array.shape[2:])
        and (array.size == largest.size or array.ndim == 3 or undirected_edges(array) is not None)
        and (array.shape[1] > AFFINE_ROWS or array.shape[1] in largest.shape)
    ]
    if len(candidates := matrices or list(arrays)) > 1:
        shapes = [f"{name} ({' x '.join(map(str, arrays[name].shape))})" for name in candidates]
        raise InputError(
            f"{path} holds {len(candidates)} arrays that could be the sample: {listed(shapes)}. "
            f"Name one after the path in the table or in --image, as in {Path(path).name}:{candidates[0]}, "
            "or save just one in each file."
        )
    return candidates[0]


def _conn_matrix(z: Values, sources: tuple[str, ...], targets: tuple[str, ...], path: str) -> NamedArray:
    """CONN's Z has a row for each source. Its columns are the sources and then any other regions."""
    note = f"Files such as {path} were read as CONN's: the variable Z was used"
    extra = [name for name in targets if name not in sources]
    square = z.shape[:2] == (len(sources), len(targets)) and set(sources) <= set(targets)
    # With a few seeds, the other regions are what the analysis is about.
    if not square or len(extra) >= len(sources) or len(set(targets)) < len(targets):
        return NamedArray(z, targets, (f"{note}.",))
    note += f", without the targets that are not sources ({listed(extra, 5)})" * bool(extra)
    return NamedArray(z[:, [targets.index(name) for name in sources]], sources, (f"{note}.",))
