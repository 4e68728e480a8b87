"""Label files, joined tables and paths, as other programs write them."""

import nibabel as nb
import numpy as np
import pandas as pd
import pytest

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.joining import read_sample_table
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.io.study.region_names import read_region_names
from nipype_pronto.io.study.tables import read_table
from nipype_pronto.settings import TableSettings, TaskSettings

NAMES = {10: "V1", 20: "44"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.lut", "10 0.1 0.2 1 V1\n20 0 0.5 1 44\n"),
        ("a.lut", "20 0 128 0 44\n10 255 0 0 V1\n"),
        (
            "a.niml.lt",
            '<VALUE_LABEL_DTABLE\n ni_dimen="2" >\n "10" "V1"\n "20" "44"\n</VALUE_LABEL_DTABLE>\n',
        ),
        ("r.txt", '"index" "name"\n"1" 10 "V1"\n"2" 20 "44"\n'),
        ("a.txt", "10 = V1\n20: 44\n"),
    ],
)
def test_label_files_give_bare_names(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_region_names(tmp_path / name) == NAMES


def test_numbers_between_tabs_stay_out_of_the_names(tmp_path):
    (tmp_path / "a.txt").write_text("1\t-38\t5\t50\t900\tInsula\n2\t41\t8\t52\t870\tCuneus\n")
    assert read_region_names(tmp_path / "a.txt") == {1: "Insula", 2: "Cuneus"}


def test_labels_in_a_workbook_or_with_their_codes_last(tmp_path):
    pd.DataFrame(NAMES.items(), columns=["index", "name"]).to_excel(tmp_path / "a.ods", index=False)
    assert read_region_names(tmp_path / "a.ods") == NAMES
    (tmp_path / "aal.txt").write_text("FAG Precentral_L 1\nFAD Precentral_R 2\n")
    assert read_region_names(tmp_path / "aal.txt") == {1: "Precentral_L", 2: "Precentral_R"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pandas.csv", b",0\n0,Insula\n1,Cuneus\n", "each row with its number"),
        ("pandas.tsv", b"\t0\n0\tInsula\n1\tCuneus\n", "each row with its number"),
        ("r.csv", b'"","V1","V2"\n"1",10,"Insula"\n"2",20,"Cuneus"\n', "each row with its number"),
        ("r.csv", b'"1",10,"Insula"\n"2",20,"Cuneus"\n', "each row with its number"),
        ("bare.txt", b"Left Visual 1\nLeft Visual 2\n", "in place of the region's value"),
        ("a.node", b"38 5 50 1 2 PreCG.R\n", "BrainNet"),
        ("mricron.lut", bytes(range(256)) * 3, "colour map"),
        ("fslview.lut", b"%!VEST-LUT\n", "colour map"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_label_files_without_the_regions_values_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_region_names(tmp_path / name)


def test_ids_with_decimals_are_joined_and_a_transposed_table_is_named(tmp_path):
    (table := tmp_path / "t.csv").write_text("Subject,group\n101.0,a\n102.0,b\n")
    (other := tmp_path / "lh.txt").write_text("lh.aparc.area\teTIV\n102\t7\n101\t5\n")
    settings = TableSettings(target="group", join=(str(other),), confounds=("eTIV",))
    joined = read_sample_table(table, settings)
    assert joined.cells[joined.column("eTIV")] == ("5", "7")
    table.write_text("Subject,group\ns1,a\ns2,b\n")
    other.write_text("lh.aparc.area\ts1\ts2\nlh_insula_area\t3\t4\neTIV\t5\t7\n")
    with pytest.raises(InputError, match="without --transpose"):
        read_sample_table(table, settings)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.tsv.gz", "is compressed"), ("a.sas7bdat", "format of SAS"), ("a.txt", "R's row names")],
)
def test_a_table_that_is_not_read_has_a_way_out(tmp_path, name, message):
    (tmp_path / name).write_text("group age\ns1 a 30\ns2 b 40\n")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, ["group"])


def test_spm_numbers_a_surface_too_and_afnis_selector_is_explained(tmp_path):
    (table := tmp_path / "t.csv").write_text("id,group\ns0,a\ns1,b\ns2,a\ns3,b\n")
    for row in range(4):
        nb.save(nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(np.ones(5, "f4"))]), tmp_path / f"s{row}.gii")

    def read(image):
        return read_study(
            table, TableSettings(target="group", image=(image,)), TaskSettings(), regression=False
        )

    assert read("{id}.gii,1").modalities[0].labels() == [str(tmp_path / f"s{row}.gii") for row in range(4)]
    with pytest.raises(InputError, match="sub-brick selector"):
        read("{id}.nii[2]")
