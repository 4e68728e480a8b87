import csv

import numpy as np
import openpyxl
import pytest
from workbook_files import save_workbook

from nipype_pronto.errors import InputError
from nipype_pronto.io.study import tables
from nipype_pronto.io.study.tables import read_table, read_written_table, write_table

CLEAN = "id,group,age\n001,None,20.5\n01,NA,31\n1,Zürich,-4.25\n"


def table_of(tmp_path, text, expect=()):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    return read_table(path, expect)


def assert_clean(table):
    assert table["ID"] == ("001", "01", "1")
    assert table["Group"] == ("None", "NA", "Zürich")
    assert not table.missing(table.column("group")).any()
    assert table.numbers(table.column("age")).tolist() == [20.5, 31, -4.25]


@pytest.mark.parametrize("expect", [(), ("group",)])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("20.5", '"20,5"').replace("-4.25", '"−4,25"'),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", " , "),
        "My study\n\n" + CLEAN,
        "My study,,\nExported,2024\n" + CLEAN,
        "Study, final\nsep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("01,NA", "id,group,age\n01,NA"),
        ",id,group,age\n0,001,None,20.5\n1,01,NA,31\n2,1,Zürich,-4.25",
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "   ").replace("\n", " \n  "),
        CLEAN.replace(",", ", "),
        '"id" "group" "age"\n"a" "001" "None" 20.5\n"b" "01" "NA" 31\n"c" "1" "Zürich" -4.25\n',
        '"id","group","age"\n"1","001","None",20.5\n"2","01","NA",31\n"3","1","Zürich",-4.25\n',
        "id\tgroup\tage\n1\t001\tNone\t20.5\n2\t01\tNA\t31\n4\t1\tZürich\t-4.25\n",
    ],
)
def test_a_file_as_users_save_it_reads_as_the_clean_one(tmp_path, text, expect):
    assert_clean(table_of(tmp_path, text, expect))


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        [],
        ["id", "group", "age"],
        [1, "None", 20.5],
        ["01", "NA", 31],
        [1, "Zürich", -4.25],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx", ["group"])
    assert_clean(table)
    assert table.lines == (4, 5, 6)


@pytest.mark.parametrize("ending", ["xls", "ods"])
def test_older_and_open_workbooks(tmp_path, ending):
    rows = [
        ["Title"],
        [],
        ["id", "group", "age"],
        ["001", "None", 20.5],
        ["01", "NA", 31],
        [1, "Zürich", -4.25],
    ]
    table = read_table(save_workbook(tmp_path / f"t.{ending}", [["Read me"]], rows), ["group"])
    assert_clean(table)
    assert table.lines == (4, 5, 6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["é", "Tromsø", "São Paulo", "mm³ µ", "l’été – €", "Größe"])
def test_text_in_any_of_excel_s_encodings(tmp_path, encoding, word):
    (tmp_path / "t.txt").write_bytes(f"id\tsite\r\n1\t{word}\r\n".encode(encoding))
    assert read_table(tmp_path / "t.txt")["site"] == (word,)


def test_spaces_within_cells_separate_nothing(tmp_path):
    assert table_of(tmp_path, "group\nmild AD\nsevere AD\n", ["group"])["group"] == ("mild AD", "severe AD")
    assert table_of(tmp_path, "my id,the group\na 1,b c\na 2,b d\n").header == ("my id", "the group")
    assert table_of(tmp_path, 'id group\n1 "mild AD"\n2 well\n')["group"] == ("mild AD", "well")


def test_a_glob_takes_other_spellings_only_if_it_has_no_match(tmp_path):
    assert table_of(tmp_path, "Lh A,lh-b,rh_c\n1,2,3\n").match("lh_*") == [0, 1]
    assert table_of(tmp_path, "Lh A,lh_b\n1,2\n").match("lh_*") == [1]


def test_rows_keep_their_line_in_the_file(tmp_path):
    assert table_of(tmp_path, 'Title\na,b\n\n1,"two\nlines"\n3,4\n').lines == (4, 6)


def test_a_single_column_may_have_decimal_commas(tmp_path):
    assert table_of(tmp_path, "age\n20,5\n31,25\n7,5\n", ["age"]).numbers(0).tolist() == [20.5, 31.25, 7.5]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a;b\n2,297;x", 2.297),
        ("a\tb\n2,297\t0,5", 2.297),
        ("a;b\n2.297;x", 2.297),
        ("a\tb\n2,297\tx", None),
        ("a;b\n2,297;0.5", None),
        ("a;b\n2.297;0,5", None),
        ("a;b\n1.234.567;x", None),
        ("a;b\n1_2;x", None),
        ("a;b\ninf;x", None),
    ],
)
def test_a_mark_that_could_separate_thousands_is_not_guessed(tmp_path, text, value):
    problems = []
    values = table_of(tmp_path, text).checked_numbers(0, problems)
    if value is None:
        assert "row 2" in problems[0]
    else:
        assert (values.tolist(), problems) == ([value], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3,4,5\n6,7", "row 3: there are 3 cells"),
        (b'a,b\n1,"x\n2,y\n', "row 2.*stray quote"),
        (b'a\tb\tc\n1\t"\tx\n2\t"\ty\n', "row 2.*stray quote"),
        (b"\xef\xbb\xbfid,b\n1,\xe9", "not text in UTF-8"),
        (b"a,b\n1,\x81\x00", "not text in UTF-8"),
        (b"id,group,age\ns1,a,20,5\ns2,b,31,5\n", "row 2: there are 4 cells"),
        (b"id\tgroup\ns1\ta\tleft\ns2\tb\tright\n", "row 2: there are 3 cells"),
        (b"x\tgroup\t\n1\ta\tleft\n2\tb\tright\n", "row 2: there are 3 cells"),
        (b"id group age\ns1 a 20\ns2  31\ns3 b 40\n", "row 3: there are 2 cells.*write n/a"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", ["group"])


@pytest.mark.parametrize("name", ["gone.tsv", "gone.xlsx", "old.xls", "spss.sav", "."])
def test_an_unreadable_path_is_named(tmp_path, name):
    with pytest.raises(InputError, match=tmp_path.name):
        read_table(tmp_path / name)


def test_too_many_cells_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_CELLS", 5)
    with pytest.raises(InputError, match="over 5 cells"):
        table_of(tmp_path, CLEAN)


def test_a_repeated_column_name_matters_only_when_used(tmp_path):
    table = table_of(tmp_path, "a,b,b,c,C\n1,2,3,4,5\n")
    assert (table["A"], table["C"]) == (("1",), ("5",))
    with pytest.raises(InputError, match="columns 2, 3"):
        table["b"]


def test_written_text_stays_text_and_reads_back(tmp_path):
    texts = ["=1+1", "+x", "@x", "-cmd", " =1", "a\tb", "a\r\nb", "\t=1", "'q", '"', "", "é<", "-1", "+1"]
    write_table(tmp_path / "t.tsv", {"=name": texts})
    assert read_written_table(tmp_path / "t.tsv") == {"=name": texts}
    with (tmp_path / "t.tsv").open(newline="", encoding="utf-8") as file:
        cells = [row[0] for row in csv.reader(file, delimiter="\t")]
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == ["-1", "+1"]


def test_written_numbers(tmp_path):
    write_table(
        tmp_path / "t.tsv", {"x": [None, np.nan, -1 / 3, np.float32(0.5), 1e-30, np.int64(123456789)]}
    )
    expected = ["x", "n/a", "n/a", "-0.33333333", "0.5", "1e-30", "123456789"]
    assert (tmp_path / "t.tsv").read_text().split() == expected
