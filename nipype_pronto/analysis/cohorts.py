"""The scores of the rows that --train-on leaves out, and the gaps of all rows, for the results."""

from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

import numpy as np

from nipype_pronto.analysis.others import OtherResults
from nipype_pronto.analysis.prediction import score_cohort
from nipype_pronto.analysis.summary import describe_numbers
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.inference.gaps import compare_gaps, gap_line
from nipype_pronto.core.validation.comparison import holm
from nipype_pronto.core.validation.cross_decoding import moving_labels
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.other_predictions import UNTIED
from nipype_pronto.core.validation.scores import compute_scores, fold_offsets, predictions
from nipype_pronto.io.results.predictions import offset_columns, prediction_columns

MOST_PAIRED = 4
"""Up to this many cohorts are all compared with each other. More are compared with the training rows only."""
Columns = dict[str, Any]


def describe_others(analysis: Analysis, others: OtherResults) -> dict[str, Any]:
    """The scores of all the other samples, and under `cohorts` those of each value of the column."""
    offsets = _offsets(others)
    each = [
        {"name": name} | _scores(analysis, others, offsets, code)
        for code, name in enumerate(others.cohort_names)
        if code
    ]
    whole = _scores(analysis, others, offsets, 0) if len(each) > 1 else each[0]
    return {key: value for key, value in whole.items() if key != "name"} | {"cohorts": each}


def count_by_site(others: OtherResults, column: str) -> dict[str, dict[str, int]]:
    """For each site, the number of samples in each cohort, the training rows first."""
    sites = next(one for one in others.covariates if one.name == column)
    counts = sites.values.T @ np.eye(len(others.cohort_names))[others.cohorts]
    return {
        site: dict(zip(others.cohort_names, row.astype(int).tolist(), strict=True))
        for site, row in zip(sites.levels, counts, strict=True)
    }


def _offsets(others: OtherResults) -> Floats:
    """(C, M) `fold_offsets` of the samples that the folds' models predict."""
    found, target = others.predictions, others.samples.target
    offsets, rows = np.zeros_like(found.decisions), (others.tied != UNTIED) & ~np.isnan(target)
    if rows.any():
        offsets[:, rows] = fold_offsets(
            target[None, rows],
            found.decisions[None, :, rows],
            found.baselines[None, :, rows],
            len(others.samples.classes),
        )[0]
    return offsets


def _scores(analysis: Analysis, others: OtherResults, offsets: Floats, cohort: int) -> dict[str, Any]:
    """Those of one cohort, or for 0 of them all."""
    rows = (others.cohorts[len(analysis.samples) :] == cohort) | (cohort == 0)
    samples, decisions, classes = others.samples, others.predictions.decisions, others.samples.classes
    target = np.where(rows, samples.target, np.nan)
    known, tied = ~np.isnan(target), others.tied != UNTIED
    own = replace(samples, target=target)
    tested = (known & ~tied) | moving_labels(own)
    found = score_cohort(
        own,
        decisions - offsets * bool(classes),
        analysis.validation if tested.sum() > 1 else replace(analysis.validation, permutations=0),
    )
    retrained = {name: float(p[cohort]) for name, p in others.retrained.items() if found["score_pvalues"]}
    found["score_pvalues"] = {
        name: np.max([p, *retrained.values()]) for name, p in found["score_pvalues"].items()
    }
    if known.any() and offsets.any():
        scores = compute_scores(
            target[None, known], decisions[None, :, known], len(classes), offsets[None, :, known]
        )
        found["scores"] = {name: values[0] for name, values in scores.items()}
    if classes:
        sizes = np.bincount(predictions(decisions[:, rows], len(classes)).astype(int), minlength=len(classes))
        found["predicted"] = dict(zip(classes, sizes, strict=True))
    counts = {"n_samples": rows.sum(), "n_tied": tied[rows].sum(), "n_tied_tested": (tied & tested).sum()}
    return counts | found | {"retrained_pvalues": retrained}


def other_columns(id_name: str, others: OtherResults, folds: Folds) -> Columns:
    """The columns of `other_predictions.tsv`."""
    samples, found = others.samples, others.predictions
    columns: Columns = {
        id_name: samples.ids,
        "cohort": [others.cohort_names[code] for code in others.cohorts[-len(samples) :]],
        "fold": [None if fold == UNTIED else folds.names[fold] for fold in others.tied],
    }
    columns |= prediction_columns(samples, found.decisions, found.uncertainty)
    if (offsets := _offsets(others)).any():
        columns |= offset_columns(samples.classes, offsets)
    return columns | {"unit": (others.units[-len(samples) :] + 1).tolist()}


def describe_gaps(id_name: str, analysis: Analysis, others: OtherResults) -> tuple[dict[str, Any], Columns]:
    """What `results.json` says about the gaps of a numeric target, and the columns of `gaps.tsv`."""
    observed = np.concatenate([analysis.samples.target, others.samples.target])
    predicted = others.predictions.out_of_fold
    gaps, trained, names = predicted - observed, others.cohorts == 0, others.cohort_names
    intercept, slope = gap_line(observed[trained], gaps[trained])
    corrected = gaps - intercept - slope * observed
    members = {name: (others.cohorts == code) & ~np.isnan(observed) for code, name in enumerate(names)}
    members = {name: rows for name, rows in members.items() if rows.any()}
    pairs = [pair for pair in combinations(members, 2) if len(members) <= MOST_PAIRED or pair[0] == names[0]]
    # Where the model finds little, the folds' lean would be most of what tells the training rows apart.
    levelled = gaps - others.predictions.levels
    tests = [
        compare_gaps(
            levelled, observed, members[name], members[reference], others.units, others.covariates, trained
        )
        for reference, name in pairs
    ]
    adjusted, made = np.array([one.p for one in tests]), np.array([not one.reason for one in tests], bool)
    adjusted[made] = holm(adjusted[made])
    summary = {
        "intercept": intercept,
        "slope": slope,
        "covariates": [one.name for one in others.covariates],
        "cohorts": [
            {
                "name": name,
                "n": rows.sum(),
                "observed": describe_numbers(observed[rows]),
                "gap": describe_numbers(gaps[rows]),
                "corrected_gap": describe_numbers(corrected[rows]),
            }
            for name, rows in members.items()
        ],
        "comparisons": [
            {"cohort": name, "reference": reference} | asdict(test) | {"p_holm": p}
            for (reference, name), test, p in zip(pairs, tests, adjusted, strict=True)
        ],
    }
    return summary, {
        id_name: analysis.samples.ids + others.samples.ids,
        "cohort": [names[code] for code in others.cohorts],
        "observed": observed,
        "predicted": predicted,
        "gap": gaps,
        "corrected_gap": corrected,
        "unit": (others.units + 1).tolist(),
    }
