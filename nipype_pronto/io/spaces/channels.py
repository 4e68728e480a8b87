"""EEG and MEG: values by channel and time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.errors import InputError, listed, reading
from nipype_pronto.io.spaces.base import Reader, Space, Values, pick, single_path, single_precision
from nipype_pronto.io.spaces.contacts import channel_links
from nipype_pronto.io.spaces.meeg import (
    BRAIN_TYPES,
    Recording,
    neighbouring_channels,
    read_recording,
    write_evoked,
)
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.study.sources import SampleFile
from nipype_pronto.io.study.tables import read_written_table, write_table

TOLERANCE_STEPS = 0.05
"""How far the same time point may lie apart in two files, as a share of the sampling interval."""
AVERAGED = "of epochs were each averaged into one sample"


@dataclass(frozen=True)
class ChannelSpace(Space):
    """A flat vector is one channel's time course after another, in SI units.

    A channel that is bad or absent in a file is NaN there, and so is left out of all samples.
    """

    channels: tuple[str, ...]
    types: tuple[str, ...]
    """MNE's name for each channel's, such as "eeg" or "grad"."""
    times: tuple[float, ...]
    """In seconds."""
    rate: float
    """Time points per second."""
    neighbours: tuple[int, ...]
    """Pairs of channels, one after another. They are kept so that saved results need no MNE."""
    coils: tuple[int, ...]
    locations: tuple[float, ...]
    """MNE's coil type and 12 numbers for each channel, with which it draws a map on the scalp."""

    kind = "channels"
    unit = "channel-time points"
    formats = "EEG or MEG epochs or evoked responses as .fif or EEGLAB's .set"
    endings = (".fif", ".fif.gz", ".set")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of channels and of time points."""
        return len(self.channels), len(self.times)

    @property
    def size(self) -> int:
        return len(self.channels) * len(self.times)

    @property
    def mixed_units(self) -> bool:
        return len(set(self.types)) > 1

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        recording = read_recording(single_path(paths))
        types = recording.brain_types
        if not types:
            raise InputError(
                f"{paths[0]} has only channels of type {listed(sorted(set(recording.types.values())))}, "
                f"where one of {listed(BRAIN_TYPES)} is expected, under a name that is not like EOG or EMG. "
                "Use MNE's set_channel_types or rename_channels."
            )
        times = recording.times.astype(float).round(6) + 0.0  # Files hold single precision, and -0 is 0.
        sensors = [one for one in recording.info["chs"] if one["ch_name"] in types]
        return cls(
            channels=tuple(types),
            types=tuple(types.values()),
            times=tuple(times.tolist()),
            rate=float(recording.info["sfreq"]),
            neighbours=tuple(end for pair in neighbouring_channels(recording, list(types)) for end in pair),
            coils=tuple(int(one["coil_type"]) for one in sensors),
            locations=tuple(np.nan_to_num([one["loc"] for one in sensors]).ravel().tolist()),
        )

    @classmethod
    def count_volumes(cls, path: str) -> int:
        return len(read_recording(path))

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints:
        """The time points before and after in the channel, and the same one in neighbouring channels."""
        return channel_links(indices, self.shape, np.array(self.neighbours, np.intp).reshape(-1, 2))

    def reading_notes(self, source: SampleFile) -> tuple[str, ...]:
        recording, notes = read_recording(source.paths[0]), []
        kept = {*recording.brain_types, *self.channels}
        if others := [
            f"{name} ({'by its name' if kind in BRAIN_TYPES else kind})"
            for name, kind in recording.types.items()
            if name not in kept
        ]:
            notes.append(
                f"{len(others)} channel(s) do not record the brain, and were left out: {listed(others, 8)}."
            )
        linked = set(self.neighbours)
        if alone := [name for at, name in enumerate(self.channels) if at not in linked]:
            notes.append(
                f"{len(alone)} channel(s) have no neighbouring sensors, so their clusters are only in time: "
                f"{listed(alone, 8)}. EEG channels get neighbours from their positions (MNE's set_montage)."
            )
        return tuple(notes)

    def explain_missing(self, positions: Ints) -> str:
        names = [self.channels[at] for at in np.unique(positions // len(self.times))]
        return (
            f"They belong to {listed(names)}. A channel that is marked bad or is absent has no values; "
            "MNE's interpolate_bads gives it some."
        )

    def _match(self, recording: Recording) -> Ints:
        """Where each of the space's channels is in a file, or -1 if it is bad or absent there."""
        path, times, types = recording.path, recording.times, recording.types
        if (
            len(times) != len(self.times)
            or not np.abs(times - self.times).max() * self.rate <= TOLERANCE_STEPS
        ):
            found, expected = (
                f"{len(t)} time points from {t[0]:.6g} to {t[-1]:.6g} s" for t in (times, self.times)
            )
            raise InputError(
                f"{path} has {found}, where the first sample has {expected}. "
                "Give all files the same times, with MNE's resample and crop."
            )
        for name, kind in zip(self.channels, self.types, strict=True):
            if types.get(name, kind) != kind:
                raise InputError(
                    f"{path} has {name} as a channel of type {types[name]}, where the first sample has "
                    f"{kind}. Correct it with MNE's set_channel_types."
                )
        good = {name: at for at, name in enumerate(types) if name not in recording.info["bads"]}
        if not good.keys() & set(self.channels):
            raise InputError(
                f"{path} has no good channel of the first sample's ({listed(self.channels, 5)}). Its own are "
                f"{listed(list(types), 5)}. Give them the same names, with MNE's rename_channels."
            )
        return np.array([good.get(name, -1) for name in self.channels])

    def _vectors(self, path: str) -> Iterator[Floats]:
        """Yield all of a file's epochs or responses, as (k, size)."""
        rows = self._match(recording := read_recording(path))
        for chunk in recording.chunks():
            yield np.where(rows[:, None] < 0, np.nan, chunk[:, rows]).reshape(len(chunk), -1)

    def load(self, paths: Sequence[str]) -> Values:
        return np.concatenate(list(self._vectors(single_path(paths))))

    def open(self, source: SampleFile) -> Reader:
        self._match(recording := read_recording(path := single_path(source.paths)))
        count = len(recording)

        # The file is opened again when it is read, since a study may have more than can be open at once.
        def read(positions: Ints | None) -> Iterator[Values]:
            return (pick(chunk, positions) for chunk in self._vectors(path))

        def average(positions: Ints | None) -> list[Values]:
            return [np.asarray(sum(chunk.sum(axis=0, keepdims=True) for chunk in read(positions))) / count]

        if source.volumes is not None or count == 1:
            return Reader(source, read, count)
        if conditions := [str(one.comment) for one in recording.evoked]:
            raise InputError(
                f"{path} holds {count} evoked responses ({listed(conditions, 5)}), "
                "but one is expected in each row. Save each condition in a file of its own."
            )
        return Reader(source, average, 1, (AVERAGED,))

    def write(self, values: Values, stem: Path) -> list[Path]:
        """A table with a row for each time and a column for each channel, and the same for MNE."""
        table, evoked, courses = Path(f"{stem}.tsv"), Path(f"{stem}_ave.fif"), values.reshape(self.shape)
        columns = {
            name: [str(value) if value == value else None for value in course]
            for name, course in zip(self.channels, courses, strict=True)
        }
        write_table(table, {"time": self.times} | columns)
        described = zip(
            self.channels, self.types, self.coils, np.reshape(self.locations, (-1, 12)), strict=True
        )
        channels = [dict(zip(("name", "type", "coil", "location"), one, strict=True)) for one in described]
        write_evoked(evoked, single_precision(courses), np.array(self.times), self.rate, channels)
        return [table, evoked]

    def read_map(self, paths: Sequence[str | Path]) -> Values:
        if self.claims(str(paths[0])):
            return super().read_map(paths[:1])
        with reading(paths[0], "a map by channel and time"):
            table = read_written_table(paths[0])
            cells = [["nan" if cell == "n/a" else cell for cell in table[name]] for name in self.channels]
            return np.array(cells, float).reshape(self.size)
