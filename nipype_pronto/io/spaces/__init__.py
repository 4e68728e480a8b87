"""Spaces: a file to a flat vector and back, and which features are neighbours.

A new format is a subclass of `Space` in a file of its own, listed in `SPACES`.

Modules
-------
base
    `Space`, the contract.
volume, surface, cifti, array, channels, columns
    One space each.
nifti, orientation, grid
    For volumes: reading voxels, checking the sform and qform, and matching or resampling grids.
surface_files, mesh, contacts
    Values on vertices, cortical meshes, and the faces and triangles at which features touch.
text_array, matlab, matrices
    For arrays: reading text and .mat files, and the edges and stacks of connectivity matrices.
meeg
    EEG and MEG files. It holds every use of MNE, which is optional.
other_formats, names
    The way out for files that no space reads, and what single features are called.
series, connectome
    Telling arrays of time series from arrays of features, and reading them as connectivity matrices.
"""

from typing import Any

from nipype_pronto.errors import InputError, collecting, raise_problems
from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.base import Space
from nipype_pronto.io.spaces.channels import ChannelSpace
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.columns import ColumnSpace
from nipype_pronto.io.spaces.connectome import check_time_axis, connectome_space
from nipype_pronto.io.spaces.other_formats import refuse_other_format
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.sources import ModalitySource

__all__ = ["SPACES", "Space", "count_volumes", "open_space", "space_from_json", "space_type"]

# The first to claim a file gets it.
SPACES: tuple[type[Space], ...] = (
    CiftiSpace,
    ArraySpace,
    SurfaceSpace,
    VolumeSpace,
    ChannelSpace,
    ColumnSpace,
)
FIRST_SAMPLES = 5


def space_type(path: str) -> type[Space]:
    """The kind of space that a sample, mask or atlas file lies in."""
    refuse_other_format(path)
    for space in SPACES:
        if space.claims(path):
            return space
    for space in SPACES:
        if space.recognises(path):
            return space
    formats = "; ".join(space.formats for space in SPACES if space.formats)
    raise InputError(f"{path} is not of a known format. Give one of: {formats}.")


def count_volumes(path: str, n_rows: int = 1) -> int:
    """How many volumes, maps, matrices or epochs a file of any known format holds.

    Parameters
    ----------
    path
        The file.
    n_rows
        The rows of a table that it stands for. If there are several, any array is taken as a stack.
    """
    space = space_type(path)
    return space.count_rows(path) if n_rows > 1 else space.count_volumes(path)


def open_space(modality: ModalitySource) -> Space:
    """Find the space that a modality's samples lie in.

    Parameters
    ----------
    modality
        Its files or columns.

    Returns
    -------
    Space
        That of the first readable file. Unreadable ones are listed later, with all other problems.
    """
    if modality.values is not None:
        return ColumnSpace(modality.columns)
    problems: list[str] = []
    for source in modality.sources:
        with collecting(problems):
            space = (
                connectome_space(source)
                if source.connectome
                else space_type(source.paths[0]).from_source(source)
            )
            break
    else:
        raise_problems(problems or [f"{modality.name} has no files."])
    if source.connectome:
        check_time_axis(modality.sources[:FIRST_SAMPLES])
    space.check_samples([one.addresses[0] for one in modality.sources[:FIRST_SAMPLES]])
    return space


def space_from_json(record: dict[str, Any]) -> Space:
    """Rebuild a saved space.

    Parameters
    ----------
    record
        From `Space.to_json`.

    Returns
    -------
    Space
    """
    for space in SPACES:
        if space.kind == record["kind"]:
            return space.from_json(record)
    raise InputError(
        f"The model's features are of an unknown kind, {record['kind']!r}. Upgrade nipype_pronto."
    )
