"""Whose scan a name such as `sub-01_ses-2.long.sub-01` is, and FreeSurfer's column of such names."""

import re
from dataclasses import dataclass, replace

from nipype_pronto.io.study.cells import Table
from nipype_pronto.io.study.grouping import PARTICIPANT_COLUMNS

_FREESURFER_HEADER = re.compile(r"[lr]h\.[\w.-]+\.\w+|Measure:\w+", re.IGNORECASE)
"""As aparcstats2table and asegstats2table name their first column: lh.aparc.thickness, Measure:volume."""
FREESURFER_ID_HEADER = re.compile(r"[lr]h\.aparc\.(a2009s\.|DKTatlas\.|pial\.)?[a-z]+$|Measure:")
_BIDS_NAME = re.compile(r"(sub-[^\W_]+)((?:_[a-z]+-[^\W_]+)*)(_T[12]w)?", re.IGNORECASE)


@dataclass(frozen=True)
class ScanName:
    """A participant, and what tells this scan from their others."""

    participant: str
    visit: dict[str, str]
    """BIDS entities such as `ses` and `run`, or under `scan` a longitudinal time point's own name."""


def parse_scan_name(name: str) -> ScanName:
    """Take apart a BIDS name, or FreeSurfer's TIMEPOINT.long.BASE. Any other name is a participant."""
    scan, _, base = name.rstrip("/").rpartition("/")[2].partition(".long.")
    if match := _BIDS_NAME.fullmatch(scan):
        return ScanName(match[1], dict(part.split("-") for part in match[2].lower().split("_")[1:]))
    return ScanName(base, {"scan": scan}) if base else ScanName(name.rstrip("/"), {})


def freesurfer_column(table: Table) -> int | None:
    """The column of scans' names in a table of FreeSurfer's, which is named for the measure."""
    for at, name in enumerate(table.header):
        # A measure may be called lh.insula.thickness, so numbers are names only under the usual header.
        if _FREESURFER_HEADER.fullmatch(name) and (
            FREESURFER_ID_HEADER.match(name) or table.numeric_share(at) < 0.5
        ):
            return at
    return None


def with_participants(table: Table) -> Table:
    """The table with a `participant_id`, if it has none and FreeSurfer's names show several scans of one."""
    if table.find(*PARTICIPANT_COLUMNS) is not None or (column := freesurfer_column(table)) is None:
        return table
    people = tuple(parse_scan_name(name).participant for name in table.cells[column])
    if len(set(people)) == len(people):  # The data are then searched for rescans under other names.
        return table
    note = f"The table has no participant_id, so participants are taken from {table.header[column]!r}."
    return replace(
        table,
        header=(*table.header, "participant_id"),
        cells=(*table.cells, people),
        notes=(*table.notes, note),
    )
