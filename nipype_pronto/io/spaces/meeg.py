"""EEG and MEG files, through MNE. It is an optional extra, and only this module imports it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.other_formats import TO_EPOCHS

BRAIN_TYPES = ("eeg", "csd", "mag", "grad", "seeg", "ecog", "dbs", "hbo", "hbr")
"""The others, such as triggers and EOG, may give the labels away without any signal from the brain."""
OTHER_SIGNAL = re.compile(r"(?:EEG )?[hvlrb]?[ _-]?(?:EOG|ECG|EKG|EMG)[ _-]?[a-z]?\d*", re.IGNORECASE)
"""The names of such channels. EEGLAB seldom records a type, and MNE then takes every channel for EEG."""
SCALP_TYPES = ("eeg", "mag", "grad")
"""Those for which MNE finds neighbours."""
CHUNK_VALUES = 2**21
_LOCK = RLock()


@contextmanager
def _mne(path: str | Path) -> Iterator[Any]:
    """MNE, kept quiet. Its log level is global, so threads take turns."""
    try:
        import mne
    except ImportError:
        raise InputError(
            f"{path} is an EEG or MEG file, which takes MNE. "
            "Install it with: pip install 'nipype_pronto[meeg]'"
        ) from None
    with _LOCK, mne.use_log_level("error"):
        yield mne


@dataclass(frozen=True)
class Recording:
    """The epochs or the evoked responses of one file. Epochs stay on disk until they are read."""

    path: str
    info: Any
    """MNE's description of the channels."""
    times: Floats
    epochs: Any = None
    evoked: Sequence[Any] = ()

    def __len__(self) -> int:
        return len(self.evoked) or len(self.epochs)

    @property
    def types(self) -> dict[str, str]:
        """Each channel's type by its name, in the file's order."""
        return dict(zip(self.info["ch_names"], self.info.get_channel_types(), strict=True))

    @property
    def brain_types(self) -> dict[str, str]:
        """The same for the channels that record the brain."""
        return {
            name: kind
            for name, kind in self.types.items()
            if kind in BRAIN_TYPES and not OTHER_SIGNAL.fullmatch(name)
        }

    def chunks(self) -> Iterator[Floats]:
        """Yield all epochs or responses in order, as (k, channels, times) in SI units."""
        step = 1 if self.evoked else max(1, CHUNK_VALUES // (self.info["nchan"] * len(self.times)))
        for start in range(0, len(self), step):
            with _mne(self.path), reading(self.path, "epochs"):
                if self.evoked:
                    chunk = self.evoked[start].data[None]
                else:
                    every_channel = np.arange(self.info["nchan"])
                    chunk = self.epochs.get_data(every_channel, item=slice(start, start + step))
            if np.iscomplexobj(chunk):
                raise InputError(f"{self.path} holds complex values. Save real ones, such as their envelope.")
            yield chunk


def read_recording(path: str) -> Recording:
    """Open a file of epochs or evoked responses.

    Parameters
    ----------
    path
        MNE's .fif or .fif.gz, whatever the rest of its name, or EEGLAB's .set.

    Returns
    -------
    Recording
    """
    with _mne(path) as mne, reading(path, "epochs or an evoked response"):
        kind = _kind(mne, path)
        if kind == "raw":
            raise InputError(f"{path} is a continuous recording, which is not read. {TO_EPOCHS}")
        if kind == "evoked":
            evoked = [one for one in mne.read_evokeds(path) if one.kind == "average"]
            if len({(one.data.shape, one.times[0], *one.ch_names) for one in evoked}) != 1:
                raise InputError(
                    f"{path} holds no average, or several that differ in their channels or times. "
                    "Save one evoked response in each file."
                )
            return Recording(path, evoked[0].info, evoked[0].times, evoked=evoked)
        if kind != "epochs":
            raise InputError(f"{path} is MNE's {kind} file. Give epochs (-epo.fif) or a response (-ave.fif).")
        is_eeglab = path.lower().endswith(".set")
        try:
            epochs = mne.read_epochs_eeglab(path) if is_eeglab else mne.read_epochs(path, preload=False)
        except FileNotFoundError as error:
            raise InputError(
                f"{path} keeps its values in another file, such as EEGLAB's .fdt, which is missing "
                f"({error}). Put that file beside it."
            ) from None
        if not len(epochs):
            raise InputError(f"{path} holds no epochs, as when all were rejected. Leave its row out.")
        return Recording(path, epochs.info, epochs.times, epochs)


def _kind(mne: Any, path: str) -> str:
    if path.lower().endswith(".set"):
        from pymatreader import read_mat

        header = read_mat(path, variable_names=["EEG", "trials"])
        return "epochs" if header.get("EEG", header)["trials"] > 1 else "raw"
    if (kind := mne.what(path)) == "unknown":
        raise ValueError("MNE finds nothing that it knows in it")
    return str(kind)


def neighbouring_channels(recording: Recording, names: Sequence[str]) -> list[tuple[int, int]]:
    """The pairs of `names`, by position, that MNE takes for neighbours: sensors of one type, side by side."""
    pairs, types = [], recording.types
    for kind in SCALP_TYPES:
        at = {_bare(name, kind): position for position, name in enumerate(names) if types[name] == kind}
        with _mne(recording.path) as mne:
            picks = [recording.info["ch_names"].index(names[position]) for position in at.values()]
            places = np.nan_to_num([recording.info["chs"][pick]["loc"][:3] for pick in picks])
            if not (picks := [pick for pick, place in zip(picks, places, strict=True) if place.any()]):
                continue
            info = mne.pick_info(recording.info, picks)
            info["bads"] = []
            try:
                adjacency, listed = mne.channels.find_ch_adjacency(info, kind)
            except (ValueError, RuntimeError):  # Too few sensors, or in a line. A note says so.
                continue
        ends = [at.get(_bare(name, kind), -1) for name in listed]
        pairs += [(ends[one], ends[other]) for one, other in zip(*adjacency.nonzero(), strict=True)]
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1] and min(pair) >= 0})


def _bare(name: str, kind: str) -> str:
    """MNE's templates for MEG may spell a name without its space, or without CTF's serial number."""
    return name if kind == "eeg" else name.replace(" ", "").split("-")[0]


def write_evoked(
    path: Path, values: Floats, times: Floats, rate: float, channels: Sequence[dict[str, Any]]
) -> None:
    """Write (channels, times) values as an evoked response. Channels have a name, type, coil and location."""
    with _mne(path) as mne:
        info = mne.create_info([one["name"] for one in channels], rate, [one["type"] for one in channels])
        for written, channel in zip(info["chs"], channels, strict=True):
            written["coil_type"], written["loc"][:] = channel["coil"], channel["location"]
        evoked = mne.EvokedArray(values, info, comment=path.name.removesuffix("_ave.fif"))
        evoked.shift_time(times[0], relative=False).save(path, overwrite=True)
