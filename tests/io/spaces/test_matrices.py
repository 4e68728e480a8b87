"""Connectivity matrices, as each toolbox saves them."""

import numpy as np
import pandas as pd
import pytest
from image_files import build, modality_of, noise, restored, save_matlab_73, save_pconn, stack_of
from scipy.io import savemat
from scipy.sparse import csc_array
from studies import command, decisions, run

from nipype_pronto.errors import InputError
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import count_volumes, open_space, space_from_json

NAMES = ["V1", "M1", "PCC", "mPFC", "Ins"]
CODES = [11, 12, 17, 2001, 53]
CELLS = np.array(NAMES, object)
UPPER = np.triu_indices(5, 1)
BELOW = np.tri(5, k=-1, dtype=bool)


def matrix(seed=0):
    values = noise(5, 5, seed=seed).astype(float).round(4)
    return values + values.T


def read(path):
    space = open_space(modality_of([path]))
    return space, space.load([str(path)])[0]


def framed(values, names=NAMES):
    return pd.DataFrame(values, names, names)


def connectogram(path, values):
    rows = [["data", "data", *"98765"], ["data", "data", *NAMES]]
    rows += [[total, name, *row] for total, name, row in zip("98765", NAMES, values, strict=True)]
    path.write_text("".join("\t".join(map(str, row)) + "\t\n" for row in rows))


def netcc(path, *matrices):
    frames = [pd.DataFrame([NAMES, CODES]), *map(pd.DataFrame, matrices)]
    blocks = [frame.to_csv(sep="\t", header=False, index=False) for frame in frames]
    path.write_text("# 5  # Number of network ROIs\n# WITH_ROI_LABELS\n" + "# CC\n".join(blocks))


def conn(values):
    """Its targets are the sources and one more."""
    z = np.concatenate(
        [np.where(np.eye(5).reshape(5, 5, *[1] * (values.ndim - 2)), np.nan, values), values[:, :1]], 1
    )
    return {
        "Z": z,
        "names": CELLS,
        "names2": np.append(CELLS, "Grey Matter"),
        "SE": np.ones((1, 6)),
        "DOF": 50,
    }


LAYOUTS = {
    "numbers.csv": (lambda p, m: framed(m, range(1, 6)).to_csv(p, index=False), range(1, 6)),
    "codes.csv": (lambda p, m: framed(m, CODES).to_csv(p, index=False), CODES),
    "codes_beside.csv": (lambda p, m: framed(m, CODES).to_csv(p, header=False), CODES),
    "corner.tsv": (lambda p, m: framed(m, CODES).to_csv(p, sep="\t", index_label="ROI"), CODES),
    "zero_corner.csv": (lambda p, m: framed(m, CODES).to_csv(p, index_label="0"), CODES),
    "r.txt": (lambda p, m: framed(m, CODES).to_csv(p, sep=" ", index_label=False), CODES),
    "r.csv": (lambda p, m: pd.DataFrame(m, range(1, 6), NAMES).to_csv(p, index_label=False), NAMES),
    "floats.txt": (lambda p, m: np.savetxt(p, np.vstack([CODES, m])), CODES),
    "trailing.csv": (lambda p, m: np.savetxt(p, np.vstack([CODES, m]), "%g", ",", ",\n"), CODES),
    "beside.csv": (lambda p, m: framed(m).to_csv(p, header=False), NAMES),
    "german.csv": (lambda p, m: framed(m).to_csv(p, sep=";", decimal=","), NAMES),
    "semicolons.csv": (lambda p, m: np.savetxt(p, m, delimiter=";"), []),
    "titled.csv": (
        lambda p, m: p.write_text("Subject 1,,,,,\n,,,,,\n" + framed(m).to_csv() + ",,,,,\n"),
        NAMES,
    ),
    "spaced.csv": (lambda p, m: p.write_text("Subject 1,,,,,\n,,,,,\n" + framed(m).to_csv()), NAMES),
    "upper.csv": (lambda p, m: np.savetxt(p, np.triu(m), delimiter=","), []),
    "lower.npy": (lambda p, m: np.save(p, np.tril(m, -1)), []),
    "blank_lower.csv": (lambda p, m: framed(np.where(BELOW.T, m, np.nan)).to_csv(p), NAMES),
    "blank_upper.csv": (lambda p, m: framed(np.where(BELOW, m, np.nan)).to_csv(p), NAMES),
    "blank_beside.csv": (lambda p, m: framed(np.where(BELOW, m, np.nan)).to_csv(p, header=False), NAMES),
    "blank_above.csv": (lambda p, m: framed(np.where(BELOW, m, np.nan)).to_csv(p, index=False), NAMES),
    "blank_bare.csv": (
        lambda p, m: framed(np.where(BELOW, m, np.nan)).to_csv(p, header=False, index=False),
        [],
    ),
    "connectogram.txt": (connectogram, NAMES),
    "a.netcc": (netcc, NAMES),
    "a.edge": (np.savetxt, []),
    "fdt_network_matrix": (np.savetxt, []),
    "lobes.mat": (lambda p, m: savemat(p, {"fc": m, "labels": list("FFTTO"), "affine": np.eye(4)}), []),
    "a.pconn.nii": (lambda p, m: save_pconn(p, m, NAMES), NAMES),
    "conn.mat": (lambda p, m: savemat(p, conn(m)), NAMES),
    "dsi.mat": (
        lambda p, m: savemat(
            p, {"connectivity": m, "name": np.frombuffer("\n".join([*NAMES, ""]).encode(), "u1")}, format="4"
        ),
        NAMES,
    ),
    "struct.mat": (lambda p, m: savemat(p, {"out": {"fc": m, "xyz": noise(5, 3), "labels": NAMES}}), NAMES),
    "sparse.mat": (lambda p, m: savemat(p, {"W": csc_array(np.triu(m))}), []),
    "hdf5.mat": (lambda p, m: save_matlab_73(p, {"Z": m, "SE": np.ones(5), "names": NAMES}), NAMES),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_edges_under_their_own_names(tmp_path, name):
    write, labels = LAYOUTS[name]
    write(tmp_path / name, matrix())
    space, edges = read(tmp_path / name)
    np.testing.assert_allclose(edges, matrix()[UPPER])
    assert space.labels == tuple(map(str, labels))


@pytest.mark.parametrize("codes", [range(1, 6), CODES])
def test_streamline_counts_are_told_from_region_numbers(tmp_path, codes):
    counts = np.abs(100 * matrix()).astype(int)
    counts[0] = counts[:, 0] = [0, 3, 8, 20, 41]
    framed(counts, codes).to_csv(tmp_path / "headed.csv", index=False)
    framed(counts).to_csv(tmp_path / "bare.csv", index=False, header=False)
    framed(np.where(np.eye(5), "", counts.astype(str))).to_csv(
        tmp_path / "hollow.csv", index=False, header=False
    )
    framed(counts, np.array(codes, float)).to_csv(tmp_path / "floats.csv")
    for name in ("headed.csv", "bare.csv", "hollow.csv", "floats.csv"):
        np.testing.assert_array_equal(read(tmp_path / name)[1], counts[UPPER])


@pytest.mark.parametrize("parcel", [0, 2, 4])
@pytest.mark.parametrize(("header", "index"), [(False, False), (True, False), (True, True)])
def test_a_parcel_with_empty_cells_keeps_its_place(tmp_path, parcel, header, index):
    values = matrix()
    values[parcel] = values[:, parcel] = np.nan
    framed(values).to_csv(tmp_path / "a.tsv", sep="\t", header=header, index=index)
    np.testing.assert_array_equal(read(tmp_path / "a.tsv")[1], values[UPPER])


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("row", [0, 3])
def test_an_empty_row_of_features_shifts_no_other(tmp_path, row, columns):
    values = noise(9, columns).astype(float)
    values[row] = np.nan
    pd.DataFrame(values).to_csv(tmp_path / "a.csv", header=False, index=False)
    np.testing.assert_array_equal(read(tmp_path / "a.csv")[1], values.ravel())


def test_triangles_and_whole_matrices_mix_in_one_study(tmp_path):
    for seed, keep in enumerate([np.triu, np.tril, np.copy, np.tril]):
        np.savetxt(tmp_path / f"{seed}.txt", keep(matrix(seed)))
    store = build([tmp_path / f"{seed}.txt" for seed in range(4)], tmp_path)
    np.testing.assert_allclose(restored(store), [matrix(seed)[UPPER] for seed in range(4)], atol=1e-6)
    assert "fill one triangle" in store.notes[0]


def test_a_model_that_kept_every_cell_of_a_triangle_reads_it_as_it_did(tmp_path):
    np.save(tmp_path / "a.npy", np.triu(matrix()))
    space = space_from_json({"kind": "array", "shape": [5, 5], "symmetric": False, "labels": []})
    np.testing.assert_array_equal(space.load([str(tmp_path / "a.npy")])[0], np.triu(matrix()).ravel())


def test_a_directed_matrix_keeps_its_rows_in_every_format(tmp_path):
    directed = noise(5, 5).astype(float)
    save_matlab_73(tmp_path / "a.mat", {"A": directed})
    savemat(tmp_path / "b.mat", {"A": directed})
    save_pconn(tmp_path / "c.pconn.nii", directed, NAMES)
    for name in ("a.mat", "b.mat", "c.pconn.nii"):
        np.testing.assert_array_equal(read(tmp_path / name)[1], directed.ravel())


def test_conn_with_a_few_seeds_keeps_all_its_targets(tmp_path):
    savemat(tmp_path / "a.mat", {"Z": matrix()[:2], "names": CELLS[:2], "names2": CELLS})
    space, values = read(tmp_path / "a.mat")
    assert values.tolist() == matrix()[:2].ravel().tolist() and space.names[7] == "2 x PCC"


def cell_array(stack):
    cells = np.empty(len(stack), object)
    cells[:] = list(stack)
    return cells


STACKS = {
    "first.npy": np.save,
    "last.npy": lambda path, stack: np.save(path, np.dstack(stack)),
    "last.mat": lambda path, stack: savemat(path, {"fc": np.dstack(stack), "age": np.arange(len(stack))}),
    "cells.mat": lambda path, stack: savemat(path, {"fc": cell_array(stack)}),
    "conn.mat": lambda path, stack: savemat(path, conn(np.dstack(stack))),
    "hdf5.mat": lambda path, stack: save_matlab_73(path, {"fc": np.dstack(stack)}),
}


@pytest.mark.parametrize("count", [5, 7], ids=["as many as regions", "more"])
@pytest.mark.parametrize("name", STACKS)
def test_a_stack_has_a_matrix_for_each_row(tmp_path, name, count):
    STACKS[name](path := tmp_path / name, stack := [matrix(seed) for seed in range(count)])
    assert count_volumes(str(path)) == count_volumes(str(path), count) == count
    store = build(stack_of(path, [1, 2, 4]), tmp_path)
    np.testing.assert_allclose(restored(store), [stack[row][UPPER] for row in (1, 2, 4)], atol=1e-6)


def test_the_cells_of_a_cell_array_are_the_samples_whatever_their_shape(tmp_path):
    savemat(path := tmp_path / "a.mat", {"trial": cell_array(trials := noise(4, 3, 4))})
    found = restored(build(stack_of(path, range(4)), tmp_path))
    np.testing.assert_allclose(found, trials.reshape(4, -1), atol=1e-6)


def test_a_variable_is_named_after_the_path(tmp_path, capsys):
    stack, ids = np.array([matrix(seed) for seed in range(8)]), [f"s{row}" for row in range(8)]
    for name, values in zip(ids, stack, strict=True):
        savemat(tmp_path / f"{name}.mat", {"fa r2r": values, "count": matrix(9), "names": CELLS})
    savemat(tmp_path / "all.mat", {"out": {"fa": stack.T, "count": stack.T[..., ::-1]}})
    np.save(tmp_path / "all.npy", stack)
    columns = {"id": ids, "group": ["a", "b"] * 4, "image": [f"{name}.mat:fa r2r" for name in ids]}
    pd.DataFrame(columns).to_csv(table := tmp_path / "t.csv", index=False)
    named = run(table, tmp_path / "named", permutations=0)
    plain = run(table, tmp_path / "plain", "--image", "all.npy", permutations=0)
    np.testing.assert_allclose(decisions(named), decisions(plain), atol=1e-6)

    def predict(image, out):
        return command(
            "predict", named.folder, table, "--image", image, "--no-report", "--out", tmp_path / out
        )

    assert predict("all.mat:out.fa", "a") == predict("all.npy", "b") == 0
    np.testing.assert_allclose(*(decisions(Results(tmp_path / out)) for out in "ab"), atol=1e-6)
    assert predict("all.mat", "c") == predict("all.mat:md", "c") == 2
    errors = capsys.readouterr().err
    assert "as in all.mat:out.fa" in errors and "called 'md'. Its arrays are: out.fa, out.count" in errors


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.netcc", lambda p, m: netcc(p, m, m), "AFNI's file of several matrices"),
        ("a.txt", lambda p, m: np.savetxt(p, np.column_stack([*UPPER, m[UPPER]])), "a list of edges"),
        ("a.mat", np.savetxt, "is text, as from Octave"),
        ("a.mat", lambda p, m: savemat(p, {"edges": m.ravel(), "affine": np.eye(4)}), "a.mat:edges"),
        ("a.mat", lambda p, m: savemat(p, {"D": {"Fsample": 1, "Nsamples": 5, "dim": m[0]}}), "SPM M/EEG"),
    ],
)
def test_a_sound_file_that_is_no_sample_is_named_for_what_it_is(tmp_path, name, write, message):
    write(tmp_path / name, matrix())
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_samples_by_features_are_a_stack_only_beside_a_table(tmp_path):
    np.save(path := tmp_path / "X.npy", X := noise(6, 9))
    assert (count_volumes(str(path)), count_volumes(str(path), 6)) == (1, 6)
    np.testing.assert_allclose(restored(build(stack_of(path, range(6)), tmp_path)), X, atol=1e-6)
    np.save(path, noise(5, 5, 5))
    with pytest.raises(InputError, match="do not show which axis"):
        count_volumes(str(path), 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\nb,1,2.5\na,2.5,1\n", "rows in another order"),
        ("0\t1,234\n1,234\t0\n", "decimals or thousands"),
        ("0,25\n0,031\n1,5\n", "one column with decimal commas"),
        ("1.5\n2.5 1.5\n3.5 4.5 1.5\n", "2 values in row 2"),
        ("1.5,2.5\n2.5,high\n", "'high' in row 2"),
        ("0;1.250;31\n1.250;0;7\n31;7;0\n", "decimals or thousands"),
        ("#DIV/0!,5,31\n5,0,7\n31,7,0\n", "'#DIV/0!' in row 1"),
        (",a,b\na,1,2.5\nb,2.5,1\nTotal,3.5,3.5\n", "row 'Total' below"),
        ("a,b\n", "no row of numbers"),
    ],
)
def test_text_that_could_be_misread_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv")
