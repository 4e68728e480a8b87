import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2.cifti2_axes import BrainModelAxis, ParcelsAxis, SeriesAxis
from scipy.signal import lfilter
from scipy.stats import zscore
from sklearn.covariance import ledoit_wolf
from studies import command, decisions, run

from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import Predict
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.study.sources import ModalitySource, SampleFile
from nipype_pronto.report.text.methods import methods_paragraphs

NAMES = list("abcdef")
UPPER = np.triu_indices(6, 1)


def series(seed=0, times=60, coupling=0.0):
    rng = np.random.default_rng(seed)
    values = lfilter([1], [1, -0.6], rng.normal(size=(times, 6)), axis=0)
    values[:, 4] += coupling * values[:, 1]
    return values * rng.uniform(1, 5, 6) + rng.uniform(500, 900, 6)


def fisher_z(values):
    return np.arctanh(np.corrcoef(values.T)[UPPER])


def edges(*paths, kind="correlation", time_axis=None):
    files = (
        SampleFile((str(one),), (row,), connectome=kind, time_axis=time_axis) for row, one in enumerate(paths)
    )
    space = open_space(modality := ModalitySource("m", tuple(files)))
    return np.vstack([values for _, values in read_samples(modality, space, np.arange(space.size))])


def save_cifti(path, values):
    parcels = [(name, BrainModelAxis.from_surface([at], 6, "CortexLeft")) for at, name in enumerate(NAMES)]
    nb.Cifti2Image(
        values, (SeriesAxis(0, 2, len(values)), ParcelsAxis.from_brain_models(parcels))
    ).to_filename(path)


WRITERS = {
    "plain.npy": np.save,
    "abide.1D": lambda path, values: np.savetxt(path, values, delimiter="\t", header="1\t#2\t#3"),
    "named.tsv": lambda path, values: pd.DataFrame(values, columns=NAMES).to_csv(path, sep="\t", index=False),
    "numbered.csv": lambda path, values: pd.DataFrame(values).to_csv(path, index=False),
    "indexed.csv": lambda path, values: pd.DataFrame(values).to_csv(path),
    "timed.csv": lambda path, values: pd.DataFrame(values, 0.72 * np.arange(60)).to_csv(path, header=False),
    "censored.txt": lambda path, values: np.savetxt(path, np.insert(values, [0, 9], np.nan, axis=0)),
    "x.ptseries.nii": save_cifti,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_correlations(tmp_path, name):
    WRITERS[name](tmp_path / name, series())
    np.testing.assert_allclose(edges(tmp_path / name)[0], fisher_z(series()), atol=1e-10)


def test_partial_correlations_come_from_the_shrunk_covariance(tmp_path):
    np.save(tmp_path / "a.npy", values := series(coupling=1))
    precision = np.linalg.inv(ledoit_wolf(zscore(values))[0])
    expected = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    np.testing.assert_allclose(
        np.tanh(edges(tmp_path / "a.npy", kind="partial")[0]), expected[UPPER], atol=1e-10
    )


@pytest.mark.parametrize("shape", [(30, 100), (100, 30)])
def test_parcels_in_rows_are_not_taken_for_time_points(tmp_path, shape):
    values = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=shape), axis=1)
    np.save(tmp_path / "wrong.npy", values)
    np.save(tmp_path / "right.npy", values.T)
    with pytest.raises(InputError, match="--time-axis"):
        edges(tmp_path / "wrong.npy")
    np.testing.assert_allclose(
        edges(tmp_path / "wrong.npy", time_axis="columns"), edges(tmp_path / "right.npy")
    )


def test_unusable_series_are_named(tmp_path):
    pd.DataFrame(series(), columns=NAMES).to_csv(first := tmp_path / "first.csv", index=False)
    gap, flat = series(), series()
    gap[3, 2], flat[:, 2] = np.nan, 7
    for values, names, message in (
        (gap, NAMES, "lacks some values of parcel 3"),
        (flat, NAMES, "has no signal in 1 of its 6 parcels"),
        (series()[:, :5], NAMES[:5], "has 5 parcels"),
        (series(), NAMES[::-1], "has 'f' where 'a' is expected"),
        (series()[:8], NAMES, "has 8 time points"),
        (np.corrcoef(series().T), NAMES, "holds a symmetric matrix"),
    ):
        pd.DataFrame(values, columns=names).to_csv(tmp_path / "odd.csv", index=False)
        with pytest.raises(InputError, match=f"odd.csv {message}"):
            edges(first, tmp_path / "odd.csv", kind="partial")


@pytest.mark.parametrize("cell", ["#N/A", "about 3"])
def test_a_bad_first_cell_removes_no_row_or_parcel(tmp_path, cell):
    table = pd.DataFrame(series(), columns=NAMES, dtype=object)
    table.iloc[0, 0] = cell
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=cell):
        edges(tmp_path / "a.csv")


def test_series_are_analysed_and_predicted_as_their_matrices_are(tmp_path):
    for row in range(20):
        values = series(row, 60 + row, coupling=row % 2 * 1.5)
        matrix = np.arctanh(np.corrcoef(values.T) * (1 - np.eye(6)))
        if row == 3:
            values[:, 0] = matrix[0] = matrix[:, 0] = np.nan
        np.save(tmp_path / f"series{row}.npy", values.T)
        np.save(tmp_path / f"matrix{row}.npy", matrix)
    table = tmp_path / "t.csv"
    pd.DataFrame({"id": range(20), "group": ["control", "patient"] * 10}).to_csv(table, index=False)
    options = "--image", "series{id}.npy", "--connectome", "correlation", "--time-axis", "columns"
    found, expected = (
        run(table, tmp_path / "a", *options),
        run(table, tmp_path / "b", "--image", "matrix{id}.npy"),
    )
    np.testing.assert_allclose(decisions(found), decisions(expected), atol=1e-5)
    assert found.summary["n_features"] == 10 and found.summary["scores"]["balanced_accuracy"] > 0.9
    assert "Pearson correlation of each pair" in methods_paragraphs(found, False)[0]

    for results in (found, expected):
        assert command("predict", "--no-report", results.folder, table, "--out", f"{results.folder}_new") == 0
    new = decisions(Results(tmp_path / "b_new"))
    np.testing.assert_allclose(decisions(Results(tmp_path / "a_new")), new, atol=1e-5)
    images = [tmp_path / f"series{row}.npy" for row in range(2)]
    Predict(model=found.folder, images=images, out_dir=tmp_path / "listed").run(cwd=tmp_path)
    np.testing.assert_allclose(decisions(Results(tmp_path / "listed")), new[:2], atol=1e-5)
