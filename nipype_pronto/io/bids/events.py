"""Task fMRI: from runs and their events to labelled volumes or betas."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.design_matrix import exactly_fitted
from nipype_pronto.core.data.groups import first_rows
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.bids.betas import Betas, design_betas
from nipype_pronto.io.bids.event_files import Events, read_events
from nipype_pronto.io.bids.run_regressors import drift, find_confounds_file, read_run_confounds
from nipype_pronto.io.bids.timing import Timing, read_timing
from nipype_pronto.io.spaces import count_volumes
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, listing, recode
from nipype_pronto.io.study.locate import Paths, locate, pattern_columns
from nipype_pronto.io.study.roles import Request, Roles
from nipype_pronto.settings import TaskSettings

_UNCLAIMED, _CONTESTED = -1, -2
_ROUNDING = 1e-3
"""The part of a TR by which a rounded onset may miss its volume."""


@dataclass(frozen=True)
class Run:
    """The volumes of a run that belong to one condition each, or its betas."""

    volumes: Ints
    """Their positions among the run's volumes, or among its betas."""
    events: Events
    event_of: Ints
    """For each of them, an event of its condition."""
    censored: Bools
    """Which of the volumes a spike regressor removes, or which betas cannot be estimated."""
    nuisance: Floats | None
    timing: Timing
    betas: Betas | None = None


def read_runs(
    table: Table, images: Sequence[Sequence[Paths]], roles: Roles, request: Request, log: ReadingLog
) -> list[Run]:
    """A run for each row. `images` holds each modality's files by row; the first gives the timing."""
    task, target = request.task, request.columns.target
    event_files = locate(table, roles.events, log, distinct=False)
    event_files *= 1 if pattern_columns(roles.events) else len(table)
    confound_files = None
    if task.run_confounds and (column := table.find("confounds")) is not None:
        confound_files = locate(table, (column,), log)
    runs = []
    matched: set[str] = set()
    dropped: Counter[str] = Counter()
    for row, files in enumerate(zip(*images, strict=True)):
        if not all(files) or not event_files[row] or (confound_files and not confound_files[row]):
            continue
        image, *others = (path for paths in files for path in paths)
        try:
            timing = read_timing(image, task.tr)
            for other in others:
                if (count := count_volumes(other)) != timing.n_volumes:
                    raise InputError(f"{other} has {count} volumes, but {image} has {timing.n_volumes}.")
            events = read_events(event_files[row][0], timing, list(roles.event_columns.values()), request)
            nuisance = drift(timing, task.detrend)
            if task.run_confounds:
                path = Path(confound_files[row][0]) if confound_files else find_confounds_file(Path(image))
                confounds, patterns = read_run_confounds(path, task.run_confounds, timing.n_volumes)
                nuisance, matched = np.hstack([nuisance, confounds]), matched | patterns
            if nuisance.shape[1] >= timing.n_volumes:
                raise InputError(
                    f"{nuisance.shape[1]} regressors are too many for a run of {timing.n_volumes} volumes. "
                    "Choose fewer --run-confounds, or another --detrend."
                )
            if task.betas:
                betas = design_betas(task.betas, events, timing, nuisance)
                numbers = np.arange(len(betas.event_of))
                runs.append(Run(numbers, events, betas.event_of, ~betas.estimable, nuisance, timing, betas))
            else:
                volumes, event_of = _label_volumes(events, timing, task.hrf_delay, dropped)
                cleaned = task.run_confounds or task.zscore or task.detrend != "none"
                censored = exactly_fitted(nuisance)[volumes]
                runs.append(Run(volumes, events, event_of, censored, nuisance if cleaned else None, timing))
        except InputError as error:
            log.problems.append(f"{table.where(row)}: {error}")
    raise_problems(log.problems)
    raise_problems(
        f"--run-confounds {p!r} matches no column in any run." for p in task.run_confounds if p not in matched
    )
    dropped["untimed"] = sum(run.events.n_untimed for run in runs)
    _describe(task, [run.timing for run in runs], dropped, log.notes)
    if not any(len(run.volumes) for run in runs):
        raise InputError(" ".join([f"No volume belongs to just one {target!r}.", *log.notes]))
    return runs


def _label_volumes(events: Events, timing: Timing, delay: float, dropped: Counter[str]) -> tuple[Ints, Ints]:
    """The volumes that one condition claims, and an event of it. Events with no label yield to any other."""
    spans, codes = _spans(events.onsets + delay, events.durations, timing), events.conditions
    owner = np.full(timing.n_volumes, _UNCLAIMED)
    for event in sorted(range(len(codes)), key=lambda event: not events.labels[event]):
        claimed = owner[slice(*spans[event])]
        if events.labels[event]:
            claimed[(claimed != _UNCLAIMED) & (claimed != codes[event])] = _CONTESTED
        claimed[claimed == _UNCLAIMED] = codes[event]
    dropped["contested"] += int(np.sum(owner == _CONTESTED))
    dropped["outside"] += int(np.sum(spans[:, 0] == spans[:, 1]))
    volumes = np.flatnonzero(owner >= 0)
    return volumes, first_rows(codes)[owner[volumes]]


def overlapping_labels(runs: Sequence[Run], label: str, delay: float) -> tuple[str, ...]:
    """The labels of the other conditions that claim volumes of this label's events."""
    found = []
    for run in runs:
        events, codes = run.events, run.events.conditions
        starts, ends = _spans(events.onsets + delay, events.durations, run.timing).T
        for own in np.flatnonzero(recode(events.labels, [label]) == 0):
            overlap = np.maximum(starts, starts[own]) < np.minimum(ends, ends[own])
            found += [events.labels[other] for other in np.flatnonzero(overlap & (codes != codes[own]))]
    return encode(list(filter(None, found)))[1]


def _spans(onsets: Floats, durations: Floats, timing: Timing) -> Ints:
    """(events, 2): the first volume of each event, and the one after its last."""
    times, tr = timing.times, timing.tr
    onsets = onsets - _ROUNDING * tr
    spans = np.searchsorted(times, np.column_stack([onsets, onsets + durations]))
    # An event shorter than the TR may fall between two volumes, so it takes the one nearest its middle.
    middles = onsets + durations / 2
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, middles)
    inside = (times[0] - tr / 2 < middles) & (middles <= times[-1] + tr / 2)
    taken = inside & (np.abs(times[nearest] - middles) <= tr)
    brief = durations < (1 - _ROUNDING) * tr
    spans[brief] = np.column_stack([nearest, nearest + taken])[brief]
    return spans


def _describe(task: TaskSettings, timings: Sequence[Timing], dropped: Counter[str], notes: list[str]) -> None:
    trs = sorted({f"{timing.tr:g} s (from {timing.origin})" for timing in timings})
    lag = "convolved with the canonical HRF" if task.betas else f"delayed by {task.hrf_delay:g} s"
    notes.append(f"The repetition time is {listing(trs)}. Events are {lag}.")
    if starts := sorted({timing.start for timing in timings} - {0}):
        notes.append(f"The first volume is timed at {listing(starts)} s, the sidecar's StartTime.")
    removed = [] if task.detrend == "none" else [f"a {task.detrend} drift"]
    if removed := [*removed, *task.run_confounds]:
        notes.append(f"Removed from each run: its mean, {listing(removed, 30)}.")
    if task.zscore:
        notes.append("Each feature's time series is z-scored within its run.")
    if dropped["untimed"]:
        notes.append(f"{dropped['untimed']} events are ignored because their onset is n/a.")
    if dropped["contested"]:
        notes.append(f"{dropped['contested']} volumes are dropped because two conditions claim them.")
    if dropped["outside"]:
        notes.append(
            f"{dropped['outside']} events have no volume, as none was taken during them once delayed."
        )
