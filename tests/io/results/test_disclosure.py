"""No training image can be rebuilt from a saved model, unless that was asked for."""

import numpy as np
import pytest
from analyses import categorical, numeric, samples_of
from studies import command, decisions, make_study, run

from nipype_pronto.core.model.disclosure import dominant_samples, exposed_samples
from nipype_pronto.io.results.model import load_model
from nipype_pronto.io.saved import Results

RARE = np.array(["rare", *["north", "north", "south", "south"] * 8])[:30]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("disclosure"), effect=1)


def rebuilt(results, study):
    """The largest share of a centred image that any combination of the saved maps explains."""
    model = load_model(results.folder)
    indices = model.modalities[0].indices
    images = [model.modalities[0].space.read_map([path])[indices] for path in study.images]
    with np.load(results.folder / "model" / "arrays.npz") as arrays:
        maps = np.vstack([values for values in arrays.values() if values.shape[-1] == len(indices)]).T
    centred = (images - np.mean(images, axis=0)).T
    maps = maps / np.maximum(np.linalg.norm(maps, axis=0), 1e-30)
    fitted = maps @ np.linalg.lstsq(maps, centred)[0]
    return np.max(np.sum(fitted**2, axis=0) / np.sum(centred**2, axis=0))


def predicted(results, table, out):
    assert command("predict", "--no-report", results.folder, table, "--out", out, "--permutations", 0) == 0
    return Results(out)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("score", ("--machine", "gpr")),
        ("stage", ("--machine", "gpc")),
        ("group", ("--confounds", "site", "age")),
        ("score", ("--machine", "gpr", "--confounds", "site")),
        ("score", ("--machine", "gpr", "--normalise", "--confounds", "age")),
    ],
)
def test_a_default_model_holds_no_image_and_decides_the_same(study, tmp_path, target, options):
    table = study.write("rare.tsv", site=RARE)
    default = run(table, tmp_path / "default", *options, "--folds", 3, target=target)
    exact = run(table, tmp_path / "exact", *options, "--folds", 3, "--exact-variances", target=target)
    assert rebuilt(default, study) < 0.5
    assert (rebuilt(exact, study) > 0.99) == ("gpr" in options)
    first, second = (predicted(one, table, tmp_path / f"{one.folder.name}-new") for one in (default, exact))
    assert first.table("predictions").keys() == second.table("predictions").keys()
    np.testing.assert_allclose(decisions(first), decisions(second), atol=1e-4)


def test_maps_that_cannot_be_folded_are_withheld_if_they_hold_an_image(study, tmp_path, capsys):
    table, options = study.write("rare.tsv", site=RARE), ("--normalise", "--confounds", "site")
    default = run(table, tmp_path / "default", *options)
    assert any("sub-00 could be rebuilt" in caution for caution in default.summary["cautions"])
    with np.load(default.folder / "model" / "arrays.npz") as arrays:
        assert "0.remove" not in arrays
    capsys.readouterr()
    assert command("predict", default.folder, table, "--out", tmp_path / "new") == 2
    assert "--exact-variances" in capsys.readouterr().err
    exact = run(table, tmp_path / "exact", *options, "--exact-variances")
    assert rebuilt(exact, study) > 0.99
    assert predicted(exact, table, tmp_path / "new").summary["scores"]["accuracy"] > 0.9


def test_every_way_of_standing_apart_is_found():
    rng, first = np.random.default_rng(0), np.arange(20) == 0
    age, pair = rng.normal(size=20), categorical("site", (np.arange(20) < 2).astype(int))

    def exposed(*confounds, counts=1, **more):
        return exposed_samples(samples_of(age, True, confounds=confounds, **more), np.ones(20) * counts)

    assert exposed() == exposed(numeric("age", age)) == exposed(pair) == []
    assert exposed(participants=np.zeros(20, int)) == []
    assert exposed(numeric("age", age + 50 * first)) == exposed(counts=1 + first) == ["s0000"]
    assert exposed(pair, participants=np.arange(20) // 2) == ["s0000", "s0001"]
    assert len(exposed(*(numeric(str(index), rng.normal(size=20)) for index in range(17)))) > 15


def test_a_weight_map_that_is_one_image_is_named(study, tmp_path):
    assert dominant_samples(samples_of(np.arange(4) % 2), np.array([[1.0, -1, 1, -1], [0, 0, 0, 0]])) == []
    table = study.write("outlier.tsv", score=np.where(np.arange(30) == 7, 500, study.columns["score"]))
    results = run(table, tmp_path, "--machine", "krr", target="score")
    assert rebuilt(results, study) > 0.9
    assert any("mostly the image of sub-07" in caution for caution in results.summary["cautions"])


def test_the_model_keeps_the_codes_of_missing_values(study, tmp_path):
    assert load_model(run(study.table, tmp_path, "--missing", "999").folder).reading.missing == ["999"]
