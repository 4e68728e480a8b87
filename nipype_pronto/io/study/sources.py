"""Where the samples' features are: what the table reader hands to the feature store."""

import re
from dataclasses import dataclass
from zlib import crc32

from nipype_pronto.core.arrays import Floats

_MATLAB_VARIABLE = re.compile(r"(.+\.mat):([^/\\]+)", re.IGNORECASE)
_SPM_FRAME = re.compile(r"(.+\.(?:nii|img|hdr|gii|mgh|mgz)(?:\.gz)?), *([1-9][0-9]{0,8})", re.IGNORECASE)


def split_frame(text: str) -> tuple[str, int | None]:
    """The file, and the volume counted from 0, of SPM's `file.nii,1`. Any other text is a file alone."""
    frame = _SPM_FRAME.fullmatch(text)
    return (frame[1], int(frame[2]) - 1) if frame else (text, None)


def split_variable(address: str) -> tuple[str, str | None]:
    """The path and the variable of `file.mat:NAME`. Any other text is a path."""
    match = _MATLAB_VARIABLE.fullmatch(address)
    return (match[1], match[2]) if match else (address, None)


@dataclass(frozen=True)
class SampleFile:
    """A file that holds one or more samples."""

    paths: tuple[str, ...]
    """One absolute path, or the left and the right hemisphere's."""
    rows: tuple[int, ...]
    """The samples that it holds."""
    volumes: tuple[int, ...] | None = None
    """The volume of each row, ascending, in a file of several. None if the file must hold just one."""
    nuisance: Floats | None = None
    """(all volumes, k) regressors, the constant among them, to remove from the whole run first."""
    zscore: bool = False
    """Whether each feature is then divided by its SD over the run."""
    beta_weights: Floats | None = None
    """(betas, all volumes), if the samples are the run's betas. `volumes` then counts those."""
    connectome: str | None = None
    """The kind of connectome that is made of it, if it holds parcel time series."""
    time_axis: str | None = None
    """Whether their time points are its rows or its columns, if the user said."""
    variable: str | None = None
    """The variable of a .mat file that holds the samples, if the user named it."""

    @property
    def addresses(self) -> tuple[str, ...]:
        """The paths, with any variable as in `file.mat:NAME`. Readers and messages take these."""
        return tuple(f"{path}:{self.variable}" for path in self.paths) if self.variable else self.paths

    @property
    def unit(self) -> str:
        """What `volumes` counts."""
        return "volume" if self.beta_weights is None else "beta"


@dataclass(frozen=True)
class ModalitySource:
    """One kind of measurement of all N samples: files in one space, or columns of the table."""

    name: str
    sources: tuple[SampleFile, ...] = ()
    columns: tuple[str, ...] = ()
    values: Floats | None = None
    """(N, columns), all finite."""

    @property
    def n_samples(self) -> int:
        return sum(len(source.rows) for source in self.sources) if self.values is None else len(self.values)

    def scan_paths(self, whole_runs: bool) -> list[str]:
        """Each sample's file. Unless its scan is the whole run, a volume follows as in SPM's `file.nii,2`."""
        return [
            source.addresses[0] + ("" if whole_runs or volume is None else f",{volume + 1}")
            for source in self.sources
            for volume in source.volumes or (None,)
        ]

    def labels(self) -> list[str]:
        """What messages call each sample: its file and volume, or for columns a checksum of its values."""
        if self.values is not None:
            return [f"{self.name} {crc32(row.tobytes()):08x}" for row in self.values]
        labels = [""] * self.n_samples
        for source in self.sources:
            for position, row in enumerate(source.rows):
                volume = "" if source.volumes is None else f", {source.unit} {source.volumes[position] + 1}"
                labels[row] = source.addresses[0] + volume
        return labels
