"""Applying an analysis to the rows that --train-on leaves out of it."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nipype_pronto.analysis.summary import averaged_rows
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.groups import combine, constant_within, first_rows, join_pairs, link_rows
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.others import (
    PARTICIPANT,
    RUN,
    OtherSamples,
    find_rescans,
    stack_modality,
    stack_samples,
)
from nipype_pronto.core.data.samples import Covariate, Samples
from nipype_pronto.core.preprocessing.averaging import average_modality, average_samples, averaging_codes
from nipype_pronto.core.preprocessing.site_scales import describe_sites_after
from nipype_pronto.core.validation.cross_decoding import CrossDecoding, moving_labels, shuffle_strata
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.other_predictions import (
    SPLIT,
    UNTIED,
    OtherPredictions,
    predict_others,
    tied_folds,
)
from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.store.store import Store
from nipype_pronto.io.store.units import UnitCheck, feature_names
from nipype_pronto.io.study.sources import ModalitySource

RESCAN = "near-identical scan"
PAIRED = (
    "The other rows' labels follow those of the training events near them, as in two phases of a trial. They "
    "share noise, so a small p-value takes many runs, and numbers get none. A response to one that lasts "
    "into the other passes for a shared pattern."
)


@dataclass(frozen=True)
class OtherResults:
    """The M other samples and their predictions, after any averaging. The N training samples come first."""

    samples: Samples
    """Their strata are those within which their labels may be shuffled."""
    predictions: OtherPredictions
    tied: Ints
    """(M,): the fold whose model predicts each, or `UNTIED` for the final model."""
    cohorts: Ints
    """(N + M,): 0 for the training samples."""
    cohort_names: tuple[str, ...]
    units: Ints
    """(N + M,): samples with one code are not independent."""
    covariates: tuple[Covariate, ...]
    """The sites, strata, confounds and balanced columns of all N + M."""
    notes: tuple[str, ...]
    retrained: dict[str, Floats]
    """For cross-decoding, the p-values of `CrossDecoding`."""


def apply_to_other_rows(
    record: TrainingRecord, analysis: Analysis, folds: Folds, scratch: Path
) -> OtherResults:
    """Read the other rows' features, which wait on disk in `scratch`, and predict them."""
    study, notes = record.study, list[str]()
    assert study.others is not None
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        stacked: list[Modality] = []
        for store, modality, source in zip(
            record.kernels.stores, record.kernels.modalities(), study.other_modalities, strict=True
        ):
            values = _read_features(
                store, source, study.others.samples, Path(folder, str(len(stacked))), notes
            )
            stacked.append(stack_modality(modality, values))
        results = apply_to_others(
            analysis, folds, study.others, stacked, averaged_rows(record), record.dependence.time_series
        )
    return replace(results, notes=(*notes, *results.notes))


def _read_features(
    store: Store, source: ModalitySource, samples: Samples, path: Path, notes: list[str]
) -> Floats:
    """(M, p) features less the training mean, checked as those of a new cohort are."""
    dtype = np.float64 if source.columns else np.float32
    values = np.memmap(path, dtype, "w+", shape=(source.n_samples, len(store.mean)))
    names = feature_names(store.name, store.space, store.indices)
    units = UnitCheck(store.ranges, store.mean, np.ones(len(store.mean)), store.n_samples, names)
    for rows, some in read_samples(source, store.space, store.indices, notes):
        units.add(rows.tolist(), some)
        values[rows] = some - store.mean
    raise_problems(units.problems(store.name, source.labels() if source.sources else samples.ids))
    return values


def apply_to_others(
    analysis: Analysis,
    folds: Folds,
    others: OtherSamples,
    stacked: Sequence[Modality],
    averaged: Ints | None = None,
    time_series: bool = False,
) -> OtherResults:
    """Predict each other sample with a model that never trained on its participant, group or rescan.

    Parameters
    ----------
    analysis, folds
        Of the training samples.
    others
        The other samples. Their labels reach no model.
    stacked
        Each modality of the training and the other samples, before any averaging.
    averaged
        The sample of the analysis that each training row went into, if they were averaged.
    time_series
        Whether the training rows are consecutive fMRI volumes.

    Raises
    ------
    InputError
        If every model trained on something that an other sample is tied to.
    """
    training, count = analysis.samples, len(others.cohorts) - len(others.samples)
    if time_series and not others.shared:
        raise InputError(
            "The rows are consecutive fMRI volumes, so those that --train-on leaves out are correlated with "
            "the training rows. Add a `run` column, and train on whole runs."
        )
    ties = {name: link_rows(codes) for name, codes in others.shared.items()}
    ties[RESCAN] = find_rescans(others, stacked, time_series)
    rows = np.arange(count) if averaged is None else averaged
    runs = others.shared.get(RUN)
    if runs is not None and not (
        time_series or constant_within(runs[:count], training.group_codes[rows]).all()
    ):
        del ties[RUN]  # The analysis has other units, as where the data showed many people in each run.
    groups = np.concatenate([training.group_codes[rows], len(others.cohorts) + others.samples.group_codes])
    units = join_pairs(groups, np.concatenate(list(ties.values())))
    _check_ties(folds.of_sample[:, rows], others, groups, ties)

    samples = replace(others.samples, groups=combine(units[count:]), folds=others.cohorts[count:])
    if len(rescans := ties[RESCAN]):
        people = join_pairs(others.shared.get(PARTICIPANT, np.arange(len(units))), rescans)[count:]
        if samples.participants is not None:
            people = join_pairs(people, link_rows(samples.participants))
        samples = replace(samples, participants=combine(people))
    # With the cohorts as its folds, no average mixes them.
    codes = averaging_codes(samples, analysis.settings.average)
    samples = samples if codes is None else average_samples(samples, codes)
    codes = np.concatenate([rows, len(training) + (np.arange(len(samples)) if codes is None else codes)])
    first = first_rows(codes)
    if len(first) < len(codes):
        stacked = [average_modality(one, codes) for one in stacked]
    modalities = tuple(
        replace(own, features=both.features, kernels=both.kernels)
        for own, both in zip(analysis.modalities, stacked, strict=True)
    )
    everyone = replace(
        analysis, samples=stack_samples(training, samples), modalities=modalities, n_analysed=len(training)
    )
    tied = tied_folds(folds.of_sample, units[first])
    named = {one.name: one for one in (*everyone.samples.ipw, *everyone.samples.confounds)}
    named |= {one.name: replace(one, values=one.values[first]) for one in others.covariates}
    samples = replace(samples, strata=shuffle_strata(samples, tied[0], others.paired is not False))
    decoding = CrossDecoding(
        everyone, training, folds, samples, tied[0], others.cohorts[first][len(training) :]
    )
    # Events show that labels are paired within runs. Otherwise any of a unit's samples may share noise.
    by_run = others.runs is not None and analysis.settings.average != "participant"
    shared_noise = np.asarray(others.runs if by_run else units)[first]
    retrained = _retrained_pvalues(decoding, time_series or RUN in ties, others.paired, shared_noise)
    notes = [*_tie_notes(others, ties), *[PAIRED] * bool(others.paired)]
    if training.sites:
        notes += [f"Other rows: {note}" for note in describe_sites_after(samples, len(training.sites.levels))]
    return OtherResults(
        samples,
        predict_others(everyone, training, folds, tied, others.cells[first]),
        tied[0],
        others.cohorts[first],
        others.cohort_names,
        combine(units[first]),
        tuple(named.values()),
        tuple(notes),
        retrained,
    )


def _retrained_pvalues(
    decoding: CrossDecoding, in_runs: bool, paired: bool | None, runs: Ints
) -> dict[str, Floats]:
    """None for a cohort of new people, which tests the final model as it is."""
    moving = moving_labels(decoding.others)
    within_units = np.any(moving & (decoding.tied != UNTIED))
    if not (decoding.stacked.validation.permutations and moving.any() and (in_runs or within_units)):
        return {}
    return decoding.pvalues(runs if within_units and paired is not False else None)


def check_given_folds(samples: Samples, others: OtherSamples) -> None:
    """Refuse, before any image is read, participants or runs with other rows that folds would split."""
    if others.paired is not None and samples.groups is not None and RUN in others.shared:
        # The groups of a lone run are its blocks, which no folds keep together.
        runs, groups = others.shared[RUN], np.arange(len(others.cohorts))
        _check_ties(samples.groups[None], others, groups, {RUN: link_rows(runs)})
    if samples.folds is not None and PARTICIPANT in others.shared:
        ties = {PARTICIPANT: link_rows(others.shared[PARTICIPANT])}
        _check_ties(samples.folds[None], others, np.arange(len(others.cohorts)), ties)


def _check_ties(folds: Ints, others: OtherSamples, groups: Ints, ties: dict[str, Ints]) -> None:
    """Refuse samples that are tied to several folds, and name the kind of tie that brings it about."""
    for name, pairs in ties.items():
        groups = join_pairs(groups, pairs)
        if (split := (tied_folds(folds, groups) == SPLIT).any(axis=0)).any():
            ids = _named(others, split)
            fix = "Keep such rows in one fold with --groups or --folds, or leave these out with --where."
            raise InputError(
                f"No model can predict {ids} fairly: through a shared {name}, each is tied to training "
                "rows in several folds, so every model has trained on some of those. "
                + ("It takes several runs, and folds that split none." if name == RUN else fix)
            )


def _named(others: OtherSamples, rows: Bools) -> str:
    return listed(list(dict.fromkeys(np.array(others.samples.ids)[rows].tolist())), 5)


def _tie_notes(others: OtherSamples, ties: dict[str, Ints]) -> tuple[str, ...]:
    rows, notes = np.arange(len(others.cohorts)), []
    trained, explained = others.cohorts == 0, np.zeros(len(others.samples), bool)
    for name, pairs in ties.items():
        codes = join_pairs(rows, pairs)
        if (own := np.isin(codes[~trained], codes[trained]) & ~explained).any():
            notes.append(
                f"{own.sum():,} other rows share a {name} with training rows, and so are predicted by the "
                f"model of the fold that held those out: {_named(others, own)}."
            )
        explained |= own
    return tuple(notes)
