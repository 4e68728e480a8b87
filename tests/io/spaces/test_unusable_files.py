"""Sound files that cannot be used are named for what they are, and damaged ones give a message."""

import nibabel as nb
import numpy as np
import pytest
from image_files import (
    damaged_copies,
    modality_of,
    noise,
    save,
    save_cat12,
    save_label,
    save_matlab_73,
    save_pconn,
)
from scipy.io import savemat

from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.io.study.region_names import read_region_names

MATRIX = (noise(4, 4) + noise(4, 4).T).astype(float).round(2)
NAMES = list("abcd")


def misnamed_cifti(path):
    save_pconn(path.with_name("a.pconn.nii"), MATRIX, NAMES)
    path.with_name("a.pconn.nii").rename(path)


UNUSABLE = {
    "a+tlrc.HEAD": (lambda path: path.touch(), "AFNI dataset.*3dAFNItoNIFTI"),
    "a.dconn.nii": (lambda path: path.touch(), "dense CIFTI connectome.*cifti-parcellate"),
    "a.npz": (lambda path: np.savez(path, MATRIX), "NumPy archive.*numpy.save"),
    "cifti.nii": (misnamed_cifti, "is a CIFTI file.*End it in"),
    "complex.nii": (lambda path: save(path, np.ones((2, 2, 2), "c8")), "complex64.*magnitude"),
    "field.nii": (lambda path: save(path, noise(2, 2, 2, 2, 3)), "several values.*each component"),
    "complex.npy": (lambda path: np.save(path, MATRIX * 1j), "complex128.*magnitudes"),
    "dict.npy": (lambda path: np.save(path, {"fc": MATRIX}), "Python objects.*plain array"),
    "two.mat": (lambda path: savemat(path, {"Z": MATRIX, "R": MATRIX}), r"Z \(4 x 4\), R.*just one"),
    "words.mat": (lambda path: savemat(path, {"note": "none"}), "no array of numbers.*note"),
    "lh.pial": (
        lambda path: nb.freesurfer.write_geometry(path, noise(3, 3), np.array([[0, 1, 2]])),
        "mesh, for --mesh",
    ),
    "lh.V1.label": (lambda path: save_label(path, [1]), "FreeSurfer label.*--mask"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_a_sound_file_is_not_called_corrupt(tmp_path, name):
    write, message = UNUSABLE[name]
    write(tmp_path / name)
    with pytest.raises(InputError, match=message) as error:
        open_space(modality_of([tmp_path / name]))
    assert name in str(error.value) and "corrupt" not in str(error.value).replace(str(tmp_path), "")


SAMPLES = {
    "a.thickness": lambda path: nb.freesurfer.write_morph_data(path, noise(6)),
    "cat12.gii": lambda path: save_cat12(path, noise(1, 6)),
    "a.pconn.nii": lambda path: save_pconn(path, MATRIX, NAMES),
    "v7.mat": lambda path: savemat(
        path, {"Z": MATRIX, "names": np.array(NAMES, object)}, do_compression=True
    ),
    "v73.mat": lambda path: save_matlab_73(path, {"Z": MATRIX, "names": NAMES}),
    "codes.csv": lambda path: np.savetxt(path, MATRIX, "%.2f", ";", header="1;2;3;4", comments=""),
    "named.csv": lambda path: path.write_text("Title\n,a,b,c,d\na,,,,\nb,.1,,,\nc,.2,.3,,\nd,.4,.5,.6,\n"),
    "a.label": lambda path: save_label(path, [0, 2, 5]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_sample_gives_a_whole_vector_or_a_message(tmp_path, name):
    SAMPLES[name](whole := tmp_path / name)
    space, refused = (
        SurfaceSpace((6,), ("",), ".mgh") if "label" in name else open_space(modality_of([whole])),
        0,
    )
    for path in damaged_copies(whole):
        try:
            assert space.overlay(str(path)).values.shape == (6,)
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused >= 5


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 0.2 1.0 North pole\n2 0 1 0 South\n",
        "North\n1 9 9 9 255\nSouth\n2 8 8 8 255\n",
        "1 N North 9 9 9 255\n2 S South 8 8 8 255\n2 S South-Proper 8 8 8 255\n",
        "N\tNorth\t1\nS\tSouth\t2\n",
    ],
)
def test_a_damaged_label_table_gives_names_or_a_message(tmp_path, text):
    (whole := tmp_path / "a.txt").write_text(text)
    for path in damaged_copies(whole, 100):
        try:
            names = read_region_names(path)
        except InputError as error:
            assert path.name in str(error)
        else:
            assert names and all(isinstance(code, int) and name for code, name in names.items())
