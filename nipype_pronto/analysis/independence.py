"""Whether the members of a group are independent, as its tests assume."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from nipype_pronto.errors import listed
from nipype_pronto.io.store.stamps import sample_files
from nipype_pronto.io.study.cells import Table, encode, name_key
from nipype_pronto.io.study.grouping import BIDS_PARTICIPANT, PARTICIPANT_COLUMNS
from nipype_pronto.io.study.joining import VISIT_COLUMNS
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.scan_names import parse_scan_name

VISITS = {name for names in VISIT_COLUMNS.values() for name in names}


def groups_in_several(table: Table, by: int, rows: Sequence[int], groups: str | None) -> list[str]:
    """The values of the --groups column that lie in several members.

    There are none if the members are participants, or if the groups are runs or visits: run 1 of one member
    is not run 1 of another.
    """
    column = table.find(groups) if groups else None
    if column is None or by == table.find(*PARTICIPANT_COLUMNS) or name_key(table.header[column]) in VISITS:
        return []
    known = [row for row, missing in zip(rows, table.missing(column)[rows], strict=True) if not missing]
    (members, _), (codes, names) = (encode([table.cells[at][row] for row in known]) for at in (by, column))
    return _repeated(names[code] for _, code in set(zip(members, codes, strict=True)))


def dependence_cautions(by: str, studies: Sequence[Study], shared_groups: Sequence[str]) -> list[str]:
    """A caution if people or their groups are in more than one member, or may be."""
    people = [_people(study) for study in studies]
    if shared := _repeated(name for own in people for name in own) or shared_groups:
        cause = f"{listed(shared, 3)} {'has' if len(shared) == 1 else 'have'} rows in more than one {by}"
    elif name_key(by) in VISITS and not all(people):
        cause = f"no participant_id shows that each {by} has different people"
    else:
        return []
    return [
        f"The group has no p-values or intervals: they need independent members, and {cause}. "
        "Each one's own p-values hold."
    ]


def _people(study: Study) -> set[str]:
    """Those of all its rows, by their ids, or else by BIDS file names."""
    samples = study.others.samples if study.others else study.samples
    if samples.participants is not None and name_key(study.id_name) in PARTICIPANT_COLUMNS:
        return {parse_scan_name(name.casefold()).participant for name in samples.ids}
    paths = sample_files((*study.modalities, *study.other_modalities))
    names = {*samples.ids, *(Path(path).name for path in paths)}
    found = {match[0] for name in names if (match := BIDS_PARTICIPANT.search(name.casefold()))}
    return found or (set(map(str.casefold, samples.ids)) if samples.participants is not None else set())


def _repeated(names: Iterable[str]) -> list[str]:
    return sorted(name for name, count in Counter(names).items() if count > 1)
