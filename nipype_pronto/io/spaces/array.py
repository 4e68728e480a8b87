"""One array per sample, such as a connectivity matrix, or a stack of them in one file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Self

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.base import NamedArray, Reader, Space, Values, pick, single_path
from nipype_pronto.io.spaces.cifti import PARCEL_MATRIX, read_parcel_matrix
from nipype_pronto.io.spaces.columns import read_named, write_named
from nipype_pronto.io.spaces.matlab import read_matlab_array
from nipype_pronto.io.spaces.matrices import edges, is_edge_list, is_symmetric, stack_axis, undirected_edges
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.spaces.series import time_axis
from nipype_pronto.io.spaces.text_array import read_text_array
from nipype_pronto.io.study.sources import SampleFile, split_variable

SAVE_NPY = "Save one plain array of numbers with numpy.save. If the file is cut short, copy it again."


def _read_file(path: str) -> NamedArray:
    """All that a file holds, in its own number type and without axes of length 1."""
    file, variable = split_variable(path)
    if file.lower().endswith(".mat"):
        held = read_matlab_array(file, variable)
    elif path.lower().endswith(".npy"):
        with reading(path, "an array of numbers", SAVE_NPY):
            # Mapping checks the length before allocating, and leaves a large stack on disk.
            held = NamedArray(np.asarray(np.lib.format.open_memmap(path, "r")))
    elif path.lower().endswith(PARCEL_MATRIX):
        held = read_parcel_matrix(path)
    else:
        held = read_text_array(path)
    if held.values.dtype.kind not in "biuf" or not held.values.size:
        raise InputError(
            f"{path} holds {held.values.size:,} values of type {held.values.dtype}, where real numbers are "
            "expected. Save those, such as the magnitudes of complex values."
        )
    return replace(held, values=np.atleast_1d(held.values.squeeze()))


def read_array(path: str) -> tuple[Values, tuple[str, ...]]:
    """A file's array without axes of length 1, and the names of its last axis if it has them."""
    held = _read_file(path)
    return held.values.astype(np.float64), _column_names(held.labels, held.values)


def _read_stack(path: str) -> tuple[Values, tuple[str, ...]]:
    """The same for a file with a sample for each row of the table. Its first axis then counts those."""
    held = _read_file(path)
    axis = stack_axis(held.values, path) if held.stack_axis is None else held.stack_axis
    if axis is None:
        axis = -1 if held.values.ndim > 2 and split_variable(path)[0].lower().endswith(".mat") else 0
    stack = np.moveaxis(held.values, axis, 0)
    stack = stack[:, None] if stack.ndim == 1 else stack
    return stack, _column_names(held.labels, stack)


def _column_names(labels: tuple[str, ...], array: Values) -> tuple[str, ...]:
    return labels if len(labels) == array.shape[-1] else ()


def check_labels(path: str, labels: tuple[str, ...], expected: tuple[str, ...]) -> None:
    """Refuse a file whose names, if both have them, are not the first sample's."""
    if labels and expected and labels != expected:
        name, wanted = next(pair for pair in zip(labels, expected, strict=True) if pair[0] != pair[1])
        raise InputError(f"{path} has {name!r} where {wanted!r} is expected. Use the same names and order.")


@dataclass(frozen=True)
class ArraySpace(Space):
    """A flat vector is the array row by row; of a symmetric matrix, only what lies above the diagonal.

    A matrix with only one triangle filled counts as symmetric.
    """

    shape: tuple[int, ...]
    symmetric: bool
    labels: tuple[str, ...] = ()
    """The names along the last axis, if the files have them."""

    kind = "array"
    formats = "arrays as .npy, .mat, .pconn.nii or text"
    endings = (
        ".npy",
        ".mat",
        ".txt",
        ".csv",
        ".tsv",
        ".1d",
        ".netcc",
        ".edge",
        "fdt_network_matrix",
        PARCEL_MATRIX,
    )

    @property
    def size(self) -> int:
        return self.shape[0] * (self.shape[0] - 1) // 2 if self.symmetric else prod(self.shape)

    @property
    def names(self) -> list[str]:
        """Each feature's name: its labels, or its position counted from 1."""
        axes = [[str(position + 1) for position in range(length)] for length in self.shape]
        axes = [list(self.labels) if len(axis) == len(self.labels) else axis for axis in axes]
        places = zip(*edges(self.shape[0]), strict=True) if self.symmetric else np.ndindex(self.shape)
        return [" x ".join(axis[at] for axis, at in zip(axes, place, strict=True)) for place in places]

    @classmethod
    def claims(cls, path: str) -> bool:
        return super().claims(split_variable(path)[0])

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        array, labels = read_array(single_path(paths))
        return cls(array.shape, undirected_edges(array) is not None, labels)

    @classmethod
    def from_source(cls, source: SampleFile) -> Self:
        if source.volumes is None:
            return cls.from_files(source.addresses)
        stack, labels = _read_stack(single_path(source.addresses))
        first = stack[min(source.volumes[0], len(stack) - 1)]
        return cls(first.shape, undirected_edges(first) is not None, labels)

    @classmethod
    def count_volumes(cls, path: str) -> int:
        """With no table to say that it is a stack, only a stack of square matrices is taken for one."""
        array = _read_file(path).values
        return 1 if (axis := stack_axis(array, path)) is None else array.shape[axis]

    @classmethod
    def count_rows(cls, path: str) -> int:
        stack = _read_stack(path)[0]
        return 1 if undirected_edges(stack) is not None else len(stack)

    def reading_notes(self, source: SampleFile) -> tuple[str, ...]:
        if source.connectome:
            return ()
        held, path = _read_file(source.addresses[0]), source.addresses[0]
        if self.symmetric and source.volumes is None and not is_symmetric(held.values):
            return (*held.notes, f"Files such as {path} fill one triangle, and were read as symmetric.")
        return held.notes

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints | None:
        """The two nodes of each edge of a square matrix. A cell on the diagonal has one."""
        if len(self.shape) != 2 or self.shape[0] != self.shape[1]:
            return None
        nodes = self.shape[0]
        rows, columns = (ends[indices] for ends in edges(nodes)) if self.symmetric else divmod(indices, nodes)
        return np.column_stack([rows, np.where(rows == columns, -1, columns)]).astype(np.int32)

    def check_samples(self, paths: Sequence[str]) -> None:
        if len(self.shape) != 2 or self.shape[0] == self.shape[1]:
            return
        arrays = {}
        for path in paths:
            with suppress(InputError):  # It is listed later, with all other problems.
                arrays[path] = read_array(path)[0]
        arrays = {path: array for path, array in arrays.items() if array.ndim == 2}
        if arrays and all(map(is_edge_list, arrays.values())):
            raise InputError(
                f"{next(iter(arrays))} looks like a list of edges, with two nodes and a weight in each row. "
                "Save each sample as a square matrix. If every cell is a feature, save each array as one row."
            )
        if len(arrays) > 1 and (axis := time_axis(list(arrays.values()))) is not None:
            path, array = next(iter(arrays.items()))
            raise InputError(
                f"{path} and the files after it look like parcel time series ({array.shape[axis]} time "
                f"points of {array.shape[1 - axis]} parcels), and a time point does not mean the same in two "
                "samples. Add --connectome correlation, or give each sample's connectivity matrix instead. "
                "If every cell is a feature, save each array as one row, or as a 1-D .npy file."
            )

    def _check_layout(self, path: str, shape: tuple[int, ...], labels: tuple[str, ...]) -> None:
        if shape != self.shape:
            raise InputError(
                f"{path} has shape {shape}, where the first sample has {self.shape}. "
                "Save all samples in one layout, with the same regions."
            )
        check_labels(path, labels, self.labels)

    def _flatten(self, array: Values, name: str) -> Values:
        values = undirected_edges(array) if self.symmetric else array.ravel()
        if values is None:
            raise InputError(
                f"{name} is not symmetric, but the first sample is, and each edge is counted once. "
                "Make all matrices symmetric, or save them as vectors."
            )
        return values

    def load(self, paths: Sequence[str]) -> Values:
        array, labels = read_array(path := single_path(paths))
        self._check_layout(path, array.shape, labels)
        return self._flatten(array, path)[None]

    def open(self, source: SampleFile) -> Reader:
        if source.volumes is None:
            return super().open(source)
        stack, labels = _read_stack(path := single_path(source.addresses))
        self._check_layout(path, stack.shape[1:], labels)
        wanted = set(source.volumes)

        def read(positions: Ints | None) -> Iterator[Values]:
            for at, array in enumerate(stack):
                # A row that the table leaves out may hold anything.
                sample = array.astype(np.float64) if at in wanted else np.zeros(self.shape)
                yield pick(self._flatten(sample, f"{path}, matrix {at + 1},")[None], positions)

        return Reader(source, read, len(stack))

    def array(self, values: Values) -> Values:
        """A (size,) vector in the samples' shape. A symmetric matrix gets NaN, or 0, on its diagonal."""
        if not self.symmetric:
            return values.reshape(self.shape)
        matrix = np.full(self.shape, np.nan if values.dtype.kind == "f" else 0, values.dtype)
        matrix[edges(len(matrix))] = matrix.T[edges(len(matrix))] = values
        return matrix

    def write(self, values: Values, stem: Path) -> list[Path]:
        paths = [write_named(self.names, values, stem)]
        if len(self.shape) > 1:
            paths.append(Path(f"{stem}.npy"))
            np.save(paths[-1], self.array(values))
        return paths

    def read_map(self, paths: Sequence[str | Path]) -> Values:
        return self.load([str(paths[0])])[0] if str(paths[0]).endswith(".npy") else read_named(paths[0])
