"""The names of an atlas's regions, from the label files that atlases ship with."""

import csv
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from nipype_pronto.errors import InputError, raise_problems, reading
from nipype_pronto.io.study.cells import NUMBER, listing, name_key
from nipype_pronto.io.study.tables import read_table, read_text
from nipype_pronto.io.study.workbooks import WORKBOOKS

MOST_BYTES = 10_000_000
_CODE_COLUMNS = (
    *("index", "id", "code", "value", "label_id", "roi_id", "roiid", "region_id", "label_value", "number"),
    *("roi_label", "label", "roi"),
)
_NAME_COLUMNS = ("name", "region_name", "roi_name", "roiname", "label_name", "region", "structure", "label")
_CODE = re.compile(r"(-?\d{1,15})(\.0*)?")

_WORKBENCH_KEY = re.compile(r"(-?\d+)(\s+\d+){4}")
_AFNI_ENTRY = re.compile(r'"(-?\d+)"\s+"([^"]*)"')
_EMPTY_CORNER = re.compile(r'("")?[,;\t]')
_R_ROW_AND_NUMBER = re.compile(r'"\d+"([,;\t ])\d+\1')
_MRICRON_COLOURS_BYTES = 768
_ENDINGS = (".tsv", ".csv", ".xml", ".lut", "_labels.tsv", "_labels.csv", "_labels.txt", "_LUT.txt", ".txt")
"""Of a label file beside an atlas. A plain .txt is last, since it is often a read-me."""

Entry = tuple[str, str, str]
"""Where it stands, its code and its name."""


def read_region_names(path: str | Path) -> dict[int, str]:
    """Each region's name by its value in the atlas. A name is never matched to a region by position."""
    path = Path(path)
    if path.suffix.lower() == ".node":
        raise InputError(
            f"{path} is BrainNet's list of nodes, which lacks their values in the atlas. "
            "Give a value and a name per line, as in `1 Precentral_L`."
        )
    readers = {".xml": _from_xml, ".lut": _from_lut} | dict.fromkeys(WORKBOOKS, _from_table)
    entries = readers.get(path.suffix.lower(), _from_text)(path)
    names: dict[int, str] = {}
    problems = []
    for place, code, text in entries:
        name = " ".join(text.split())
        if not (whole := _CODE.fullmatch(code)):
            problems.append(
                f"{path}, {place}: found {listing([repr(code)])} in place of the region's value."
                " Give each region a whole number and a name, as in `1 Precentral_L`."
            )
        elif name not in ("", "n/a") and names.setdefault(int(whole[1]), name) != name:
            problems.append(f"{path}, {place}: region {code} is both {names[int(whole[1])]!r} and {name!r}.")
    raise_problems(problems)
    if not names:
        raise InputError(
            f"{path} names no region. Expected a value and a name per line, as in `1 Precentral_L`."
        )
    return names


def _from_xml(path: Path) -> Iterable[Entry]:
    with reading(path, "an atlas's XML file", "Check the file."):
        if path.stat().st_size > MOST_BYTES or b"<!ENTITY" in (content := path.read_bytes()):
            raise ValueError(f"it defines entities or is over {MOST_BYTES / 1e6:.0f} MB")
        root = ElementTree.fromstring(content)
    # In FSL's probabilistic atlases the index counts volumes from 0, and the summary image holds one more.
    kind = (root.findtext("header/type") or "").strip().casefold()
    offset = int(kind.startswith(("probab", "statistic")))
    for number, label in enumerate(root.iter("label"), 1):
        code = label.get("index", label.findtext("index", "")).strip()
        if "index" in label.attrib and kind != "label" and not offset:
            raise InputError(
                f"{path} does not say whether its indices are the atlas's values. "
                "Set <type> in its <header> to Label if they are, or to Probabilistic if they are one less."
            )
        if "index" in label.attrib and (whole := _CODE.fullmatch(code)):
            code = str(int(whole[1]) + offset)
        yield f"label {number}", code, label.findtext("name", label.text or "")


def _from_table(path: Path) -> Iterable[Entry]:
    table = read_table(path, _CODE_COLUMNS + _NAME_COLUMNS)
    codes, names = (
        [at for name in choices if (at := table.find(name)) is not None]
        for choices in (_CODE_COLUMNS, _NAME_COLUMNS)
    )
    codes = [at for at in codes if table.numeric_share(at) > 0.5]
    names = [at for at in names if at not in codes]
    if not codes or not names:
        raise InputError(
            table.lacks("name" if codes else "index", "the regions' " + ("names" if codes else "values"))
        )
    rivals = [at for at in codes if table.cells[at] != table.cells[codes[0]]]
    if rivals and table.find("index") != codes[0]:
        raise InputError(
            f"{path}: both {table.header[codes[0]]!r} and {table.header[rivals[0]]!r} could be the regions' "
            "values in the atlas. Call the right column index."
        )
    return zip(
        (f"row {line}" for line in table.lines), table.cells[codes[0]], table.cells[names[0]], strict=True
    )


def _from_lut(path: Path) -> Iterable[Entry]:
    """MRIcron's and FSLView's colour maps share the ending of FSLeyes' tables."""
    with reading(path, "a lookup table", "Check the file."), path.open("rb") as file:
        start = file.read(_MRICRON_COLOURS_BYTES + 1)
    is_binary = b"\0" in start and not start.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    if start.startswith(b"%!VEST") or (is_binary and len(start) == _MRICRON_COLOURS_BYTES):
        raise InputError(
            f"{path} is a colour map, which names no region. Give the atlas's .txt or .xml file of labels."
        )
    return _from_text(path)


def _from_text(path: Path) -> Iterable[Entry]:
    raw = read_text(path, MOST_BYTES).split("\n")
    numbered = enumerate(map(str.strip, raw), 1)
    lines = {number: line for number, line in numbered if line.strip("\t;,| ") and not line.startswith("#")}
    if entries := _from_workbench(lines) or _from_afni(lines) or _from_codes_last(lines):
        return entries
    start = next((number for number, line in lines.items() if re.match(r'"?-?\d', line)), None)
    above = [line for number, line in lines.items() if start is None or number < start]
    for line in above[:50]:
        cells = [name_key(cell.strip('" ')) for cell in re.split(r'[\t;,]|" "', line)]
        if len(cells) > 1 and set(cells) & {*_CODE_COLUMNS, *_NAME_COLUMNS}:
            return _from_table(path)
    # pandas and R number the rows in a column with no name. Those are positions, and pandas's start at 0.
    corners = [bool(_EMPTY_CORNER.match(raw[number - 1])) for number in lines]
    if (corners[:1] == [True] and corners[1:] and not any(corners[1:])) or (
        lines and all(map(_R_ROW_AND_NUMBER.match, lines.values()))
    ):
        raise InputError(
            f"{path} seems to start each row with its number, as pandas and R do, which need not be the "
            "region's value. Give it a header that calls the values' column index, and the names' name."
        )
    lines = {number: re.sub(r"^(\d+) *[:=] +", r"\1 ", line) for number, line in lines.items()}
    if start is not None:  # Titles go, but not a region whose value is spoilt.
        lines = {n: line for n, line in lines.items() if n >= start or re.search(r"[|\t]\d+$", line)}
    try:
        return _from_colour_table(lines) or list(_from_lines(lines))
    except csv.Error as error:
        raise InputError(f'{path} cannot be read ({error}). Look for a stray quote (").') from None


def _from_workbench(lines: dict[int, str]) -> list[Entry]:
    """A Workbench label list: a line with the name, and then one with the code and four colour values."""
    numbers, texts = list(lines), list(lines.values())
    keys = [_WORKBENCH_KEY.fullmatch(text) for text in texts[1::2]]
    if len(texts) % 2 or not all(keys) or any(map(_WORKBENCH_KEY.fullmatch, texts[::2])):
        return []
    return [
        (f"line {number}", key[1], name)
        for number, key, name in zip(numbers[1::2], keys, texts[::2], strict=True)
        if key
    ]


def _from_afni(lines: dict[int, str]) -> list[Entry]:
    """AFNI's label table, with a quoted code and a quoted name on each line."""
    if not next(iter(lines.values()), "").startswith("<VALUE_LABEL_DTABLE"):
        return []
    found = {number: _AFNI_ENTRY.fullmatch(line) for number, line in lines.items()}
    return [(f"line {number}", match[1], match[2]) for number, match in found.items() if match]


def _from_codes_last(lines: dict[int, str]) -> list[Entry]:
    """AAL's own list for SPM, with an abbreviation, a name and a code."""
    tabs = all("\t" in line for line in lines.values())
    rows = {number: line.split("\t" if tabs else None) for number, line in lines.items()}
    if all(
        len(row) == 3 and row[2].isdecimal() and not any(map(NUMBER.fullmatch, row[:2]))
        for row in rows.values()
    ) and (  # In a list of bare names, such as "Left Visual 1", words repeat.
        tabs or all(len(set(column)) == len(rows) > 1 for column in zip(*rows.values(), strict=True))
    ):
        return [(f"line {number}", code, name) for number, (_, name, code) in rows.items()]
    return []


def _from_colour_table(lines: dict[int, str]) -> list[Entry]:
    """FSLeyes' lines, with three colour values before the name, and MRtrix's, with four after it."""
    rows = [re.split(r"\s#\s", line)[0].split() for line in lines.values()]
    # Between tabs, numbers that are no fractions may be any columns, and `_from_lines` finds the name.
    is_colour = _is_fraction if any("\t" in line for line in lines.values()) else NUMBER.fullmatch
    if (
        all(len(row) >= 4 and all(map(is_colour, row[1:4])) for row in rows)
        # A name may be a number, as a Brodmann area's is, but not all of them.
        and any(_trailing_numbers(row) < len(row) for row in rows)
        and not any('"' in line for line in lines.values())
    ):
        names = [" ".join(row[4:]) for row in rows]
    elif all(len(row) in (6, 7) and _trailing_numbers(row[1:]) == 4 for row in rows):
        names = _mrtrix_names(rows)
    else:
        return []
    return [(f"line {number}", row[0], name) for number, row, name in zip(lines, rows, names, strict=True)]


def _is_fraction(word: str) -> bool:
    return bool(NUMBER.fullmatch(word)) and 0 <= float(word) <= 1


def _mrtrix_names(rows: list[list[str]]) -> list[str]:
    """The name in each row of a code, perhaps an abbreviation, a name and a colour.

    MRtrix repeats a code and its colour for each of FreeSurfer's spellings, or for each region of a lobe.
    """
    n_codes = len({row[0] for row in rows})
    # In "1 Left Amygdala" or "1 L Amygdala", the first word is part of the name.
    abbreviated = (
        all(len(row) == 7 for row in rows)
        and len({row[1] for row in rows}) > n_codes / 2
        and len({row[2] for row in rows}) == len({(row[0], row[2]) for row in rows})
        and sum(bool(re.fullmatch("[A-Za-z][a-z]{3,}", row[1])) for row in rows) < len(rows) / 2
    )
    names = [" ".join(row[1 + abbreviated : -4]) for row in rows]
    keys = [(row[0], *row[-4:], row[1] * abbreviated) for row in rows]
    spellings: dict[tuple[str, ...], list[str]] = {}
    for key, name in zip(keys, names, strict=True):
        spellings.setdefault(key, []).append(name)
    for at, key in enumerate(keys):
        shortest = min(spellings[key], key=len)
        if all(f"{name}-".replace("*", "-").startswith(f"{shortest}-") for name in spellings[key]):
            names[at] = shortest
        elif abbreviated:
            names[at] = rows[at][1]
    return names


def _from_lines(lines: dict[int, str]) -> Iterator[Entry]:
    """Lines of a code, a name and perhaps numbers such as colours: MRIcron, FreeSurfer and ITK-SNAP."""
    separators = {
        match[1] for line in lines.values() if (match := re.match(r'"?-?[\d.]+"? *([|,;\t]?)', line))
    }
    if (
        len(separators) == 1
        and (separator := separators.pop())
        and not any(map(_has_spaced_colour, lines.values()))
    ):
        rows = [
            [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
            for line in lines.values()
        ]
        words = [
            [cell for cell in row[1:] if cell and not NUMBER.fullmatch(cell)] or row[1:2] or [""]
            for row in rows
        ]
        names = [max(cells, key=lambda cell: (not cell.startswith("#"), len(cell))) for cells in words]
    else:
        rows = [re.split(r"\s#\s", line)[0].split() for line in lines.values()]
        # Numbers that end every line are not part of the names, unless they alone tell the names apart.
        extra = min((_trailing_numbers(row[2:]) for row in rows), default=0)
        names = [" ".join(row[1 : len(row) - extra]) for row in rows]
        if extra == 1 and len(set(names)) <= len(names) / 2:
            names = [" ".join(row[1:]) for row in rows]
        names = [name.split('"')[1] if name.count('"') == 2 else name for name in names]
    for number, row, name in zip(lines, rows, names, strict=True):
        yield f"line {number}", row[0], name


def _has_spaced_colour(line: str) -> bool:
    """Whether a line mixes tabs and spaces, as in `17<tab>Left-Hippocampus 220 216 20 0`."""
    return any(_trailing_numbers(cell.split()[1:]) >= 3 for cell in line.split("\t")[1:2])


def _trailing_numbers(words: list[str]) -> int:
    return next((n for n, word in enumerate(reversed(words)) if not NUMBER.fullmatch(word)), len(words))


def find_region_names(atlas_path: str | Path) -> Path | None:
    """Look for an atlas's label file.

    Parameters
    ----------
    atlas_path
        The atlas image.

    Returns
    -------
    Path or None
        A file beside it with a matching name, or the FSL XML file one folder up that lists it. Of
        several, the first that names regions, or else just the first.
    """
    candidates = list(_label_files(Path(atlas_path)))
    for path in candidates:
        with suppress(InputError):
            read_region_names(path)
            return path
    return next(iter(candidates), None)


def _label_files(atlas: Path) -> Iterator[Path]:
    unzipped = atlas.name.removesuffix(".gz")
    stem = Path(unzipped).stem
    # BIDS and TemplateFlow share one table among spaces and resolutions.
    stems = [unzipped, stem, re.sub(r"_res-[^_]+", "", stem), re.sub(r"(space|tpl|res|den)-[^_]+_", "", stem)]
    for path in (atlas.with_name(stem + ending) for stem in dict.fromkeys(stems) for ending in _ENDINGS):
        if path.is_file() and path != atlas:
            yield path
    # FSL keeps the XML files one folder up, and each names its images.
    for path in sorted(atlas.absolute().parent.parent.glob("*.xml")):
        mention = f"/{atlas.absolute().parent.name}/{stem}<".encode()
        if path.is_file() and path.stat().st_size <= MOST_BYTES and mention in path.read_bytes():
            yield path
