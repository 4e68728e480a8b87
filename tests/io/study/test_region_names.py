import nibabel as nib
import numpy as np
import pytest

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.region_names import find_region_names, read_region_names

NAMES = {1: "Pole_L", 2001: "Área<4>"}
FSL = (
    "<atlas><header><type>{}</type></header><data><label index='{}'>Pole_L</label>"
    "<label index='{}'>Área&lt;4&gt;</label></data></atlas>"
)


def names_in(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return read_region_names(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "index\tname\tcolor\n2001\tÁrea<4>\t#fff\n1\tPole_L\t#000\n5\tn/a\t#000\n"),
        ("a.csv", "\ufeffMy atlas\nName;ID\nPole_L;1\nÁrea<4>;2001\n"),
        ("a.csv", ",label,name\n0,1.0,Pole_L\n1,2001.0,Área<4>\n"),
        ("a.csv", "1,Pole_L\n2001,Área<4>\n"),
        ("a.txt", "1 Pole_L 17\r\n2001 Área<4> 18\r\n\r\n"),
        ("a.txt", "1|P|Pole_L|1\n2001|A|Área<4>|2\n"),
        ("a.txt", "# No. Label R G B A\n1   Pole_L  1 2 3 0\n\n2001\tÁrea<4>\t4 5 6 0 # note\n"),
        ("a.txt", "1\tPole_L 1 2 3 0\n2001\tÁrea<4> 4 5 6 0\n"),
        ("a.txt", '1 255 0 0 1 1 1 "Pole_L"\n2001 0 255 0 1 1 1 "Área<4>"\n'),
        ("a.xml", FSL.format("Label", 1, 2001)),
        ("a.xml", FSL.format("Probabilistic", 0, 2000)),
        ("a.xml", FSL.format("Probabalistic", 0, 2000)),
        (
            "a.xml",
            "<atlas><label><index>1</index><name>Pole_L</name></label>"
            "<label><index>2001</index><name>Área&lt;4></name></label></atlas>",
        ),
    ],
)
def test_every_format_gives_the_same_names(tmp_path, name, text):
    assert names_in(tmp_path, name, text) == NAMES


def test_spaces_and_numbers_in_names(tmp_path):
    assert names_in(tmp_path, "a.txt", "1 Frontal pole\n2 Area 4\n") == {1: "Frontal pole", 2: "Area 4"}
    assert names_in(tmp_path, "a.txt", "1 Network 1\n2 Network 2\n") == {1: "Network 1", 2: "Network 2"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "Pole_L\nPole_R\n", "line 1"),
        ("a.txt", "1 a\n1 b\n", "both 'a' and 'b'"),
        ("a.txt", "1 a\n2.5 b\n", "line 2"),
        ("a.txt", "x|A|a|1\n2|B|b|2\n", "line 1"),
        ("a.txt", "", "no region"),
        ("a.csv", ",name\n0,a\n1,b\n", "no column 'index'"),
        ("a.csv", "id,value,name\n0,1,a\n1,2,b\n", "could be"),
        ("a.xml", FSL.format("", 0, 1), "<type>"),
        ("a.xml", "<atlas>", "cannot be read"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
    ],
)
def test_names_that_could_shift_are_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        names_in(tmp_path, name, text)


@pytest.mark.parametrize(
    ("atlas", "labels"),
    [
        ("aal.nii.gz", "aal.nii.txt"),
        ("v1.2.nii", "v1.2.csv"),
        ("atlas-X_space-MNI_res-2_dseg.nii.gz", "atlas-X_dseg.tsv"),
        ("HO/HO-maxprob.nii.gz", "Cortical.xml"),
    ],
)
def test_the_label_file_is_found(tmp_path, atlas, labels):
    assert find_region_names(tmp_path / atlas) is None
    (tmp_path / labels).write_text("<summaryimagefile>/HO/HO-maxprob</summaryimagefile>")
    assert find_region_names(tmp_path / atlas) == tmp_path / labels


@pytest.mark.parametrize(
    ("atlas", "code", "name"),
    [
        ("atlas/aal.nii.gz", 116, "Vermis_10"),
        ("stroke/ArterialAtlas136.nii.gz", 10, "parietal pars of middle cerebral artery right"),
    ],
)
def test_real_atlases_have_a_name_for_every_region(real_data, atlas, code, name):
    names = read_region_names(find_region_names(real_data / atlas))
    assert names[code] == name
    assert set(np.unique(nib.load(real_data / atlas).dataobj)) - {0} <= set(names)
