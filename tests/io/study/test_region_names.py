from functools import partial

import nibabel as nib
import numpy as np
import pytest
from image_files import save

from nipype_pronto.errors import InputError
from nipype_pronto.io.results.maps import write_region_names
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.store.atlas import read_atlas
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
        ("a.lut", "1 0.5 0.25 1.0 Pole_L\n2001 0 1 0.00000 Área<4>\n"),
        ("a.txt", "Pole_L\r\n1 9 9 9 255\r\nÁrea<4>\r\n2001 8 8 8 255\r\n"),
        ("a.txt", "# MRtrix\n1  L.P  Pole_L  1 2 3 255\n\n2001  L.Ar\tÁrea<4>  4 5 6 255\n"),
        ("a.txt", "1 P Pole_L-Proper 1 2 3 255\n1 P Pole_L 1 2 3 255\n2001 A Área<4> 4 5 6 255\n"),
        ("a.txt", "1 Pole_L 1 2 3 255\n1 Pole_L-Proper 1 2 3 255\n2001 Área<4> 4 5 6 255\n"),
        ("a.txt", "PG\tPole_L\t1\nAG\tÁrea<4>\t2001\n"),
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


@pytest.mark.parametrize(
    "names",
    [("Left Amygdala", "Right Amygdala"), ("L Amygdala", "L Insula"), ("Frontal pole", "Temporal lobe")],
)
@pytest.mark.parametrize(
    "line", ["{code} {name} 9 9 9 255\n", "{code} 0.1 0.2 0.3 {name}\n", "{name}\n{code} 9 9 9 255\n"]
)
def test_the_first_word_of_a_name_is_no_abbreviation(tmp_path, names, line):
    text = "".join(line.format(code=code, name=name) for code, name in enumerate(names, 1))
    assert names_in(tmp_path, "a.txt", text) == dict(enumerate(names, 1))


def test_regions_that_mrtrix_merges_go_by_their_abbreviation(tmp_path):
    text = (
        "1 L.FL ctx-lh-frontalpole 1 2 3 255\n1 L.FL ctx-lh-precentral 1 2 3 255\n2 L.IN insula 4 5 6 255\n"
    )
    assert names_in(tmp_path, "a.txt", text) == {1: "L.FL", 2: "insula"}


def test_spaces_and_numbers_in_names(tmp_path):
    assert names_in(tmp_path, "a.txt", "1 Frontal pole\n2 Area 4\n") == {1: "Frontal pole", 2: "Area 4"}
    assert names_in(tmp_path, "a.txt", "1 Network 1\n2 Network 2\n") == {1: "Network 1", 2: "Network 2"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "Pole_L\nPole_R\n", "line 1"),
        ("a.txt", "1 a\n1 b\n", "both 'a' and 'b'"),
        ("a.txt", "1 a 1 2 3 0\n1 b 1 2 3 0\n", "both 'a' and 'b'"),
        ("a.txt", "a\n1 9 9 9 255\nb\n", "line 3"),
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


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("About this atlas\n\nMade up.\n", "does not give"),
        ("North\nMiddle\nSouth\n", "does not give"),
        ("Changes\n2 new regions\n", "names only 1 of its 3"),
    ],
)
def test_a_file_beside_the_atlas_never_stops_the_run(tmp_path, text, fault):
    path = save(tmp_path / "a.nii", np.arange(1, 4, dtype="i2").reshape(3, 1, 1))
    read = partial(read_atlas, path, space=VolumeSpace.from_files([path]), indices=np.arange(3))
    (tmp_path / "a.txt").write_text(text)
    assert read(None).names == ("Region 1", "Region 2", "Region 3")
    assert f"a.txt, beside the atlas, {fault}" in read(None).notes[0]
    (tmp_path / "a.tsv").write_text("not a table")
    (tmp_path / "a.csv").write_text("ROIid;ROIabbr;ROIname\n1;n;North\n2;m;Middle\n3;s;South\n")
    assert (read(None).names, read(None).notes) == (("North", "Middle", "South"), ())
    with pytest.raises(InputError, match=r"a\.tsv"):
        read(tmp_path / "a.tsv")


@pytest.mark.parametrize(
    ("files", "table"),
    [
        (["mod-t1_desc-regions_dseg.nii.gz"], "mod-t1_desc-regions_dseg.tsv"),
        ([f"desc-regions_hemi-{side}_dseg.func.gii" for side in "LR"], "desc-regions_dseg.tsv"),
        (["desc-regions_dseg.tsv", "desc-regions_dseg.npy"], "desc-regions_dseg_labels.tsv"),
    ],
)
def test_the_map_of_regions_gets_its_bids_table(tmp_path, files, table):
    record = {"path": files[0], "paths": files}
    assert write_region_names(record, list(NAMES.values()), list(NAMES), tmp_path) == table
    assert (tmp_path / table).read_text(
        "utf-8"
    ) == "index\tname\tatlas_code\n1\tPole_L\t1\n2\tÁrea<4>\t2001\n"
    assert read_region_names(tmp_path / table) == {1: "Pole_L", 2: "Área<4>"}
