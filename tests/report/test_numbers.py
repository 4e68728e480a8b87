"""The numbers that the report works out for itself."""

import zlib
from base64 import b64decode

import numpy as np
import pytest
from sklearn import calibration

from nipype_pronto.core.validation.scores import compute_scores
from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures.performance import reliability
from nipype_pronto.report.packing import pack_numbers, rounded
from nipype_pronto.report.predictions import read_intervals, read_predictions


@pytest.mark.parametrize("name", ["classes", "several", "regression", "prediction"])
def test_saved_predictions_give_the_saved_scores(reported, name):
    results = Results(reported(name))
    found = read_predictions(results)
    target = np.tile(found.target, (len(found.decisions), 1))
    scores = compute_scores(target, found.decisions, len(found.classes))
    assert {key: values.mean() for key, values in scores.items()} == pytest.approx(results.summary["scores"])


def test_results_of_earlier_formats_get_the_intervals_that_are_now_saved(reported):
    results = Results(reported("regression"))
    saved = results.summary.pop("score_intervals")
    found = read_intervals(results, read_predictions(results))
    assert list(found) == list(results.summary["scores"])
    np.testing.assert_allclose(list(found.values()), list(saved.values()))


def test_packed_numbers_keep_the_three_digits_of_a_table():
    rng = np.random.default_rng(0)
    values = np.r_[rng.standard_normal(500) * 10.0 ** rng.integers(-40, 9, 500), 1, 0.9996, 0.05, 1e-200]
    planes = np.frombuffer(zlib.decompress(b64decode(pack_numbers(np.r_[values, 0, np.nan]))), np.uint8)
    *codes, zero, undefined = planes.reshape(4, -1).T.copy().view("<i4").ravel().tolist()
    decoded = [
        float(f"{'-' * (code % 2)}{100 + (code // 2 - 1) % 900}e{(code // 2 - 1) // 900 - 302}")
        for code in codes
    ]
    assert (zero, undefined) == (0, 1) and decoded == [rounded(value) for value in values]
    assert decoded == [float(f"{value:.3g}") for value in values]
    # A map holds this p-value rounded down, and a table to six digits.
    assert rounded(np.nextafter(np.float32(7 / 160), 0)) == rounded(0.04375)


def test_calibration_curve_matches_scikit_learn():
    rng = np.random.default_rng(0)
    stated = rng.random(300)
    happened = rng.random(300) < stated
    shares, means = calibration.calibration_curve(happened, stated, n_bins=8, strategy="quantile")
    np.testing.assert_allclose(reliability(stated, happened)[:2], [means, shares])
