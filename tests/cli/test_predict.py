"""`nipype-pronto predict`, and the saved model."""

import json
import shutil
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from studies import AFFINE, command, decisions, make_study, run, save, volume

from nipype_pronto.analysis import prediction as applying
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.model import load_model
from nipype_pronto.io.saved import Results

EVERY_OPERATION = ("--normalise", "--confounds", "age", "site", "--scale", "sd")


def predict(model, table, out, *options):
    assert command("predict", "--no-report", model, table, "--out", out, *options) == 0
    return Results(out)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("group", ()),
        ("group", ("--scale", "controls", "--controls", "control")),
        ("group", (*EVERY_OPERATION, "--average", "participant")),
        ("stage", ("--machine", "gpc", *EVERY_OPERATION)),
        (
            "score",
            (
                "--machine",
                "gpr",
                "--exact-variances",
                *EVERY_OPERATION,
                "--features",
                "extra",
                "--image",
                "image",
            ),
        ),
        ("score", ("--machine", "krr", "--ridge", 0.1, "--mkl", "--atlas", "atlas.nii.gz", *EVERY_OPERATION)),
    ],
    ids=["plain", "controls", "averaged", "gpc", "gpr", "mkl"],
)
def test_a_moved_model_predicts_held_out_rows_as_their_fold_did(tmp_path, monkeypatch, target, options):
    study = make_study(tmp_path / "study", n=36, offset=100)
    monkeypatch.chdir(study.folder)
    person = np.arange(36) // 6 * 2 + np.arange(36) % 2 if "--average" in options else np.arange(36)
    study.columns |= {"participant_id": person, "part": np.arange(36) // 12, "extra": np.cos(np.arange(36))}
    whole = run(study.write(), tmp_path / "whole", *options, "--folds", "part", target=target, permutations=1)
    run(
        study.write("train.tsv", slice(24)),
        tmp_path / "model",
        *options,
        "--folds",
        4,
        target=target,
        permutations=1,
    )
    for path in study.images[:24]:
        Path(path).unlink()
    model = (tmp_path / "model").rename(tmp_path / "moved")

    predicted = predict(model, study.write("new.tsv", slice(24, None)), tmp_path / "new")
    held_out = decisions(whole, "fold") == 2
    for column in predicted.table("predictions").keys() - {"participant_id", "observed", "predicted", "unit"}:
        np.testing.assert_allclose(
            decisions(predicted, column), decisions(whole, column)[held_out], atol=2e-3
        )
    by_fold = whole.summary["fold_scores"][2]
    assert predicted.summary["scores"] == pytest.approx(
        {name: by_fold[name] for name in whole.summary["scores"]}, abs=2e-3
    )

    last = study.write("one.tsv", person == person[-1], **{target: None})
    alone = predict(model, last, tmp_path / "alone")
    assert (
        decisions(alone) == pytest.approx(decisions(predicted)[-1:], abs=1e-6)
        and alone.summary["scores"] == {}
    )


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    return run(tiny.table, tmp_path_factory.mktemp("model"), "--confounds", "age", "site")


def test_the_published_numbers_give_the_prediction(tiny, model, tmp_path):
    predicted = predict(model.folder, tiny.table, tmp_path)
    terms = model.summary["confound_coefficients"]
    expected = np.tensordot(tiny.values, volume(model, "weight"), 3) + model.summary["intercept"]
    expected += terms["age"] * tiny.columns["age"] + [terms[f"site={site}"] for site in tiny.columns["site"]]
    np.testing.assert_allclose(decisions(predicted), expected, atol=1e-4)
    assert "30 of these ids were in the training table" in predicted.summary["cautions"][0]
    assert predicted.summary["score_pvalues"]["balanced_accuracy"] == 1 / 1001


def test_unsuitable_cohorts_are_named(tiny, model, tmp_path, capsys):
    holed = tiny.values[0].copy()
    holed[3, 3, 3] = np.nan
    cases = {
        "coarse.nii": tiny.write(
            "a.tsv", slice(1), image=[save(tiny.values[0, ::2], tmp_path / "coarse.nii")]
        ),
        "holed.nii": tiny.write("b.tsv", slice(1), image=[save(holed, tmp_path / "holed.nii")]),
        "'age'": tiny.write("c.tsv", age=None),
    }
    for named, table in cases.items():
        assert command("predict", model.folder, table, "--out", tmp_path / "out") == 2
        assert named in capsys.readouterr().err
    assert command("predict", model.folder, tiny.table, "--out", model.folder) == 2
    assert command("predict", tmp_path, tiny.table, "--out", tmp_path / "out") == 2
    assert Results(model.folder).summary == model.summary


def test_a_model_of_one_4d_file_needs_to_be_told_the_images(tiny, tmp_path, capsys):
    stack = save(np.moveaxis(tiny.values, 0, -1), tmp_path / "all.nii.gz")
    trained = run(tiny.table, tmp_path / "model", "--image", stack)
    assert trained.table("predictions")["source"][2] == f"{stack}, volume 3"
    for options, message in (((), "--image"), (("--image", "image", "--target", "grp"), "'grp'")):
        assert command("predict", trained.folder, tiny.table, "--out", tmp_path / "out", *options) == 2
        assert message in capsys.readouterr().err


def test_a_newer_format_is_refused(model, tmp_path):
    path = shutil.copytree(model.folder, tmp_path / "copy") / "model" / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        load_model(tmp_path / "copy")


def test_a_damaged_model_is_refused_or_predicts_the_same(tiny, model, tmp_path, capsys):
    expected, rng = decisions(predict(model.folder, tiny.table, tmp_path / "out")), np.random.default_rng(0)
    folder = shutil.copytree(model.folder / "model", tmp_path / "model")
    for trial in range(120):
        path = folder / ("model.json" if trial % 4 else "arrays.npz")
        original = path.read_bytes()
        at = rng.integers(len(original))
        rest = original[at + rng.integers(1, 9) :] if trial % 5 else b""
        path.write_bytes(original[:at] + rng.choice([b"", b"7", b"-", b'"', b"null", b"[]"]) + rest)
        if command(
            "predict", "--no-report", folder, tiny.table, "--out", tmp_path / "out", "--permutations", 0
        ):
            assert str(folder) in capsys.readouterr().err
        else:
            np.testing.assert_array_equal(decisions(Results(tmp_path / "out")), expected)
        path.write_bytes(original)


def test_modalities_are_matched_by_name(tiny, tmp_path):
    noise = f"noise={make_study(tmp_path / 'noise', seed=1, effect=0).folder}/{{participant_id}}.nii.gz"
    trained = run(tiny.table, tmp_path / "model", "--image", "grey=image", "--image", noise)
    swapped = predict(trained.folder, tiny.table, tmp_path / "a", "--image", noise, "--image", "grey=image")
    assert swapped.table("predictions") == predict(trained.folder, tiny.table, tmp_path / "b").table(
        "predictions"
    )


def test_the_models_strata_bind_the_cohorts_shuffles(tiny, tmp_path):
    wards = tiny.write("wards.tsv", ward=np.where(np.arange(30) < 2, "x", tiny.columns["group"]))
    trained = run(wards, tmp_path / "model", "--strata", "ward", "--folds", 3)
    assert "between the groups, strata or folds" in " ".join(trained.summary["cautions"])
    assert predict(trained.folder, wards, tmp_path / "a").summary["score_pvalues"]["accuracy"] > 0.4
    assert "no column 'ward'" in " ".join(
        predict(trained.folder, tiny.table, tmp_path / "b").summary["notes"]
    )


def test_an_average_is_scored_by_the_labels_that_it_has(tiny, tmp_path):
    people = {"participant_id": np.arange(30) // 3}
    options = ("--machine", "krr", "--average", "participant", "--folds", 3)
    trained = run(tiny.write("visits.tsv", **people), tmp_path / "model", *options, target="score")
    gaps = tiny.write("gaps.tsv", slice(6), **people, score=["n/a", 10, 20, 10, "n/a", 20])
    assert decisions(predict(trained.folder, gaps, tmp_path / "out"), "observed").tolist() == [15, 15]


@pytest.mark.parametrize(("factor", "offset"), [(255, 0), (1, 100), (1 / 255, 0)])
def test_one_image_in_other_units_is_refused(tiny, model, tmp_path, capsys, factor, offset):
    odd = save(tiny.values[0] * factor + offset, tmp_path / "odd.nii")
    table = tiny.write("odd.tsv", slice(1), image=[odd])
    assert command("predict", model.folder, table, "--out", tmp_path / "out") == 2
    assert f"other units than the model was trained on: {odd}." in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_sites_shift_is_predicted_and_a_mirrored_header_named(tiny, model, tmp_path, capsys):
    image = nb.Nifti1Image(values := tiny.values[0] * 1.5 + 2, AFFINE)
    image.header.set_qform(AFFINE * [-1, 1, 1, 1], 1)
    nb.save(image, path := tmp_path / "shifted.nii")
    plain = predict(model.folder, tiny.write("plain.tsv", slice(1)), tmp_path / "a")
    shifted = predict(model.folder, tiny.write("shifted.tsv", slice(1), image=[path]), tmp_path / "b")
    change = np.sum((values - tiny.values[0]) * volume(model, "weight"))
    assert decisions(shifted) == pytest.approx(decisions(plain) + change, abs=1e-4)
    assert any("mirror" in line and str(path) in line for line in capsys.readouterr().out.splitlines())


@pytest.mark.parametrize("scale", ["auto", "none"])
@pytest.mark.parametrize("factor", [10, 0.1])
@pytest.mark.parametrize("rows", [1, 30])
def test_a_column_in_other_units_is_refused(tiny, tmp_path, capsys, scale, factor, rows):
    thickness, options = np.random.default_rng(0).normal(2.5, 0.2, 30), ("--features", "thickness", "age")
    trained = run(tiny.write("mm.tsv", thickness=thickness), tmp_path / "model", *options, "--scale", scale)
    predict(trained.folder, tiny.write("site.tsv", slice(rows), thickness=thickness + 0.5), tmp_path / "site")
    table = tiny.write("cm.tsv", slice(rows), thickness=thickness * factor)
    assert command("predict", trained.folder, table, "--out", tmp_path / "out") == 2
    message = capsys.readouterr().err
    assert "'thickness' seems to be in other units" in message and "(sub-00)" in message
    assert "'age'" not in message


@pytest.mark.parametrize("name", ["gpr", "mkl"])
@pytest.mark.parametrize(("factor", "offset"), [(255, 0), (1, 100)])
def test_a_model_in_format_1_refuses_other_units(tmp_path, capsys, name, factor, offset):
    released = Path(__file__).parents[1] / "data" / "format_1"
    image = nb.load(released / "images.nii.gz")
    values = image.get_fdata()
    values[..., 2] = values[..., 2] * factor + offset
    options = ("--image", save(values, tmp_path / "odd.nii", image.affine), "--out", tmp_path / "out")
    assert command("predict", released / name, released / "samples.tsv", *options) == 2
    assert f"trained on: {tmp_path}/odd.nii, volume 3." in capsys.readouterr().err


def test_the_cohorts_shuffles_get_the_labelled_rows_confounds(tiny, model, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        applying, "Permutations", lambda samples, seed: seen.append(samples) or Permutations(samples, seed)
    )
    labels = np.where(np.arange(30) < 4, "n/a", tiny.columns["group"])
    predict(model.folder, tiny.write("some.tsv", group=labels), tmp_path)
    age, site = seen[0].confounds
    assert age.values.ravel().tolist() == tiny.columns["age"][4:].tolist() and len(site.values) == 26


def test_rescans_in_a_new_cohort_are_shuffled_together(tiny, tmp_path):
    model = run(tiny.table, tmp_path / "model").folder
    new = make_study(tmp_path / "new", n=24, seed=3, effect=0)
    rng = np.random.default_rng(0)
    for row in range(12, 24):
        save(new.values[row - 12] + rng.normal(0, 0.2, new.values.shape[1:]).astype("f4"), new.images[row])
    found = predict(model, new.write(participant_id=None), tmp_path / "found")
    declared = predict(model, new.write(participant_id=np.arange(24) % 12), tmp_path / "declared")
    assert found.table("predictions")["unit"] == declared.table("predictions")["unit"]
    assert found.summary["score_pvalues"] == pytest.approx(declared.summary["score_pvalues"], abs=0.06)
