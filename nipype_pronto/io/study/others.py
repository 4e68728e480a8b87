"""How the rows that --train-on leaves out relate to the training rows."""

from dataclasses import replace

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.others import PARTICIPANT, RUN, OtherSamples
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.data.trial_order import label_contrasts, share_noise
from nipype_pronto.io.study import grouping
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, recode
from nipype_pronto.io.study.covariates import names_sites
from nipype_pronto.io.study.locate import pattern_columns
from nipype_pronto.io.study.roles import Roles
from nipype_pronto.io.study.selection import Selection
from nipype_pronto.io.study.sites import indicators


def relate_others(
    training: Selection,
    others: Selection,
    trained_samples: Samples,
    samples: Samples,
    roles: Roles,
    sites: int | None,
    log: ReadingLog,
) -> OtherSamples:
    """Code the columns that both sets of rows share, and find out whether events pair their labels.

    Parameters
    ----------
    training, others
        The two sets of rows.
    trained_samples, samples
        The samples of each.
    roles
        What the columns of the training rows are for.
    sites
        The column of sites, if there is one.
    log
        Takes notes on what the comparison leaves out.
    """
    assert roles.train_on is not None
    first, second, condition = training.table, others.table, roles.train_on
    cells = tuple(one + two for one, two in zip(first.cells, second.cells, strict=True))
    table = replace(first, cells=cells, lines=first.lines + second.lines, values={}, origins={})
    codes, names = encode(second.cells[condition.column])
    trained = f"not {names[0]}" if condition.negated else encode(first.cells[condition.column])[1][0]

    people, shared = _participants(table, training, others, roles), {}
    runs = np.array(table.lines) if roles.events else grouping.table_runs(table, roles.participant, None)
    if people is not None and np.ptp(people[: len(first)]) > 0:
        shared[PARTICIPANT] = people
    else:
        if people is not None and people[0] in people[len(first) :]:
            log.notes.append("The training rows are one participant's, so other runs of theirs count as new.")
        if runs is not None and training.runs is not None:
            shared[RUN] = runs
    if roles.groups is not None:
        shared[f"value of {table.header[roles.groups]!r}"] = encode(table.cells[roles.groups])[0]

    free = [at for at in roles.free_columns(table, training.target) if at != condition.column]
    if sites is None and not samples.classes:
        log.notes += [
            f"The gaps are compared without regard to {name!r}. To allow for it, add --strata {name}."
            for at in free
            if at not in roles.strata
            and names_sites(name := table.header[at])
            and len(set(table.cells[at])) > 1
        ]
    design = list(dict.fromkeys(at for at in (sites, *roles.strata) if at is not None))
    dividing = [encode(table.cells[at])[0] for at in design]
    if roles.folds is not None and (recode(second.cells[roles.folds], first.cells[roles.folds]) >= 0).all():
        dividing.append(encode(table.cells[roles.folds])[0])
    return OtherSamples(
        samples,
        table.header[condition.column],
        np.concatenate([np.zeros(len(first), int), codes + 1]),
        (trained, *names),
        shared,
        () if roles.events or grouping.repeats(people) else grouping.repeating_columns(table, free),
        tuple(indicators(table, at) for at in design),
        combine(np.zeros(len(table)), *dividing),
        runs if roles.events else None,
        _labels_are_paired(training, others, trained_samples, samples) if roles.events else None,
    )


def _labels_are_paired(training: Selection, others: Selection, *samples: Samples) -> bool:
    """Whether, in the runs that hold both, the other samples' labels follow those of training ones nearby."""
    courses: dict[tuple[str, ...], list[Floats]] = {}
    times = {}
    for chosen, own in zip((training, others), samples, strict=True):
        for source, seconds in zip(chosen.images[0].sources, chosen.times, strict=True):
            weights = np.eye(len(seconds)) if source.beta_weights is None else source.beta_weights
            contrast = label_contrasts(own.target[list(source.rows)], len(own.classes))
            courses.setdefault(source.paths, []).append(weights[list(source.volumes or ())].T @ contrast)
            times[source.paths] = seconds
    both = [run for run, pair in courses.items() if len(pair) == 2]
    return share_noise([courses[run] for run in both], [times[run] for run in both])


def _participants(table: Table, training: Selection, others: Selection, roles: Roles) -> Ints | None:
    """By the column of ids, or else by the names of the files."""
    if roles.participant is not None:
        return grouping.participant_codes(table.cells[roles.participant])
    for both in zip(training.images, others.images, strict=True):
        if pattern_columns(roles.images[both[0].name]):
            paths = [path for one in both for path in one.scan_paths(bool(roles.events))]
            return grouping.participants_in_names(paths, ReadingLog())
    return None
