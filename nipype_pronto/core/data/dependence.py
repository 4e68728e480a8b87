"""What the data show about samples that are not independent, and the design that allows for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.distances import SquaredDistances
from nipype_pronto.core.data.duplicates import (
    MOST_COPIES,
    find_duplicates,
    group_duplicates,
)
from nipype_pronto.core.data.groups import combine, constant_within, first_rows, join_pairs, link_rows
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.participants import find_near_copies, find_participant_column
from nipype_pronto.core.data.quality import near_duplicates
from nipype_pronto.core.data.samples import RowOrder, Samples
from nipype_pronto.core.data.time_series import is_time_series, target_is_smooth
from nipype_pronto.errors import InputError

FEWEST_FEATURES = 30
"""With fewer, ties and sorting make strangers look like rescans or neighbouring volumes."""
FEWEST_BLOCKS = 2
_NO_PAIRS = np.empty((0, 2), np.intp)


@dataclass(frozen=True)
class Dependence:
    """What `find_dependence` found."""

    duplicates: Ints
    """(k, 2) rows that are identical."""
    near_copies: Ints
    """(k, 2) rows that are nearly so, and that nothing else shows to be one person's."""
    column: str | None
    """Which of `Samples.repeating` marks the participants."""
    time_series: bool
    rescans: Ints | None = None
    """(N,) a code that near-copies share, if `column` also joins other rows, as it does twins."""
    closest: dict[str, list[tuple[int, int, float]]] = field(default_factory=dict)
    """The `near_duplicates` of modalities with enough features, kept because the search is long."""


def find_dependence(samples: Samples, modalities: Sequence[Modality]) -> Dependence:
    """Look in the kernels for copies, for several scans of one person, and for consecutive volumes.

    Parameters
    ----------
    samples : People are found from the classes' sizes at most, which no shuffle changes.
    modalities : The modalities, before any averaging.
    """
    order, people, rows = samples.order, samples.participants, np.arange(len(samples))
    searched = [
        modality
        for modality in modalities
        if modality.n_features >= FEWEST_FEATURES or samples.repeating or order
    ]
    distances = [SquaredDistances(modality.likeness()) for modality in searched]
    duplicates = find_duplicates(searched, distances)
    closest = {
        one.name: near_duplicates(between)
        for one, between in zip(searched, distances, strict=True)
        if one.n_features >= FEWEST_FEATURES
    }
    if order and order.certain:
        return Dependence(duplicates, _NO_PAIRS, None, time_series=True, closest=closest)
    rich = [
        one
        for one, modality in zip(distances, searched, strict=True)
        if modality.n_features >= FEWEST_FEATURES
    ]

    # Clusters are no people if all rows are one person's, or if they could be the classes themselves.
    tiny_classes = samples.classes and np.bincount(samples.target.astype(int)).max() <= MOST_COPIES
    near = _NO_PAIRS
    if not tiny_classes and (people is None or people.any()):
        near = np.concatenate([near, *map(find_near_copies, rich)])
    copies = join_pairs(rows, near)
    columns = {name: codes for name, codes in samples.repeating if codes.max() + 1 != len(samples.classes)}
    column = find_participant_column(columns, distances, copies, strict=people is not None)
    known = columns[column] if column else rows if people is None else people

    series = False
    if order:
        order = _by_participant(order, known) if column else order
        tested = distances if order.expected else rich
        series = any(is_time_series(one, samples, order, copies) for one in tested)
    known = join_pairs(known, duplicates)
    near = _NO_PAIRS if series else np.unique(near[known[near[:, 0]] != known[near[:, 1]]], axis=0)
    copied = np.bincount(copies)[copies] > 1
    finer = column and not series and np.any(copied & ~constant_within(known, copies))
    return Dependence(duplicates, near, column, series, copies if finer else None, closest)


def allow_for(samples: Samples, found: Dependence) -> tuple[Samples, tuple[str, ...]]:
    """The samples with the participants, groups, blocks and strata that were found, and notes that say so.

    Raises
    ------
    InputError
        If the user's folds would leak, or nothing is left to split or shuffle.
    """
    order, notes = samples.order, []
    pairs, by_run = found.near_copies, bool(order and order.folds_by_run)
    if order and by_run:
        samples = replace(samples, groups=order.runs)
    runs = samples.group_codes
    if found.column:
        codes = dict(samples.repeating)[found.column]
        order, pairs = order and _by_participant(order, codes), np.concatenate([link_rows(codes), pairs])
        notes.append(
            f"Rows that share {found.column} are much alike, so they are taken as one participant's. "
            f"Each of the {codes.max() + 1} participants stays within one fold."
        )
    if len(found.near_copies):
        named = "; ".join(f"{samples.ids[one]} and {samples.ids[two]}" for one, two in found.near_copies[:10])
        more = f"; and {len(found.near_copies) - 10} more pairs" * (len(found.near_copies) > 10)
        notes.append(
            f"Some samples are so alike that they are taken as one participant's, and stay within one fold: "
            f"{named}{more}."
        )
    if len(pairs):
        samples = _with_participants(samples, pairs, " ".join(notes))
    if found.rescans is not None and constant_within(found.rescans, samples.target).all():
        # Where labels are exchanged within such a participant, near-copies must move together.
        samples = replace(samples, blocks=found.rescans if samples.blocks is None else samples.blocks)
    if by_run and constant_within(runs, samples.group_codes).all():
        notes.append(f"Each of the {runs.max() + 1} runs stays within one fold.")
    if order and found.time_series:
        if not order.certain:
            samples = with_blocks(samples, order)
            notes.append(
                ("The rows are taken" if order.expected else "Neighbouring rows are correlated, and so taken")
                + f" as consecutive fMRI volumes. They form {order.blocks.max() + 1} blocks of one label, "
                "which no fold splits and which are shuffled whole."
            )
        _check_series(samples, order)
    elif order and order.expected:
        notes.append(
            "The volumes show no serial correlation, so they are taken as separate estimates, such as trial "
            "betas, and shuffled one by one."
        )
    return replace(group_duplicates(samples, found.duplicates), repeating=(), order=None), tuple(notes)


def with_blocks(samples: Samples, order: RowOrder) -> Samples:
    """The samples as consecutive volumes: blocks move whole, within their run, and no fold splits one."""
    runs, blocks, strata = order.runs, order.blocks, samples.strata
    # Where each run has one label, nothing could be shuffled within it.
    if not constant_within(runs, samples.target).all():
        strata = runs if strata is None else combine(strata, runs)
    groups = blocks if samples.groups is None else join_pairs(samples.groups, link_rows(blocks))
    return replace(samples, blocks=blocks, strata=strata, groups=groups)


def _by_participant(order: RowOrder, people: Ints) -> RowOrder:
    runs = combine(order.runs, people)
    expected = order.expected and runs.max() + 1 < len(runs)
    return replace(order, runs=runs, blocks=combine(order.blocks, people), expected=bool(expected))


def _with_participants(samples: Samples, pairs: Ints, cause: str) -> Samples:
    rows = np.arange(len(samples))
    people = join_pairs(rows if samples.participants is None else samples.participants, pairs)
    groups = join_pairs(samples.group_codes, pairs)
    if not groups.any() and samples.order and samples.order.folds_by_run:
        groups = people
    if not groups.any():
        raise InputError(f"{cause} That joins all the groups into one. Choose other groups, or none.")
    if samples.folds is not None:
        split = ~constant_within(linked := join_pairs(rows, pairs), samples.folds)
        # As with declared participants, classes that vary within a person may be tested on a held-out scan.
        for row in rows[split & (constant_within(people, samples.target) | (not samples.classes))][:1]:
            names = ", ".join(dict.fromkeys(samples.ids[other] for other in rows[linked == linked[row]][:5]))
            raise InputError(
                f"{cause} But the given folds split {names}, so their label would leak into training. "
                "Put each participant's rows in one fold, or give a number of folds."
            )
    return replace(samples, participants=people, groups=groups)


def _check_series(samples: Samples, order: RowOrder) -> None:
    cause = "The samples are consecutive fMRI volumes, or as correlated as those, "
    otherwise = "" if order.certain else " If each row is another person, give each a participant_id."
    if not samples.classes and target_is_smooth(samples.target, order):
        raise InputError(
            f"{cause}and the target changes smoothly from one to the next, so no shuffle of them is a fair "
            "test. Give each stretch of volumes one value, such as its mean, and make the stretches long "
            f"enough for those values to be unrelated.{otherwise}"
        )
    if order.certain:
        return
    labels = samples.target[first_rows(order.blocks)].astype(int) if samples.classes else None
    for index, name in enumerate(samples.classes):
        if np.sum(labels == index) < FEWEST_BLOCKS:
            raise InputError(
                f"{cause}and class {name!r} is a single block of them. Its effect cannot be told from a "
                f"drift: that takes several blocks or runs of each class.{otherwise}"
            )
    if samples.folds is not None:
        for row in np.flatnonzero(~constant_within(order.blocks, samples.folds))[:1]:
            raise InputError(
                f"{cause}and the given folds split the block of {samples.ids[row]}, so its label would leak "
                f"into training. Put each block in one fold, or give a number of folds.{otherwise}"
            )
