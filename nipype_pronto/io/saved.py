"""Reading a results folder."""

import csv
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.documents import damaged, read_document
from nipype_pronto.io.results.maps import MapRecord, map_files
from nipype_pronto.io.results.model import MODEL_FOLDER
from nipype_pronto.io.spaces import Space, space_from_json
from nipype_pronto.io.study.tables import read_written_table

MEMBERS_FOLDER = "by"


def _migrated(summary: dict[str, Any]) -> dict[str, Any]:
    """The summary of an analysis, with what came after its format. `format_version` stays as it was."""
    if summary.get("kind") != "analysis" or not isinstance(summary.get("settings"), dict):
        return summary
    entries: dict[str, Any] = {"baselines": [], "sites": None, "others": None, "gaps": None}
    settings: dict[str, Any] = {"where": [], "train_on": None, "harmonise": None, "adapt": False}
    entries |= {"region_scores": None, "searchlight": None}
    settings |= {"join": [], "per_region": False, "searchlight": None}
    summary = summary | {key: value for key, value in entries.items() if key not in summary}
    summary["settings"] |= {key: value for key, value in settings.items() if key not in summary["settings"]}
    for one in [summary["others"], *summary["others"]["cohorts"]] if summary["others"] else ():
        one |= {"n_tied_tested": 0, "retrained_pvalues": {}} | one
    if isinstance(summary.get("quality"), dict):
        summary["quality"].setdefault("failed_rows", [])
    return summary


class Results:
    """The results in a folder, wherever it has been moved to.

    Parameters
    ----------
    folder : path
        What `run` or `predict` wrote, in this or any earlier release.

    Attributes
    ----------
    summary : dict
        The content of `results.json`. Entries that an earlier format lacks are there, and empty.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.summary: dict[str, Any] = _migrated(read_document(self.folder / "results.json"))

    def table(self, name: str) -> dict[str, list[str]] | None:
        """The columns of a table, as text.

        Parameters
        ----------
        name : str
            The file's name without `.tsv`, such as "predictions", "regions", "region_scores" or "by".

        Returns
        -------
        dict or None
            None if that table was not written.
        """
        path = self.folder / f"{name}.tsv"
        if not path.exists():
            return None
        with suppress(ValueError, IndexError, csv.Error):
            if path.read_bytes().endswith(b"\n"):
                return read_written_table(path)
        raise InputError(damaged(path, "is cut short, or is not a table"))

    def rows(self, name: str) -> list[dict[str, str]]:
        """The rows of a `table`, by column. There are none if it was not written."""
        table = self.table(name) or {}
        return [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]

    @cached_property
    def members(self) -> dict[str, "Results"]:
        """The results of each member of a group, by name."""
        return {one["name"]: Results(self.folder / one["folder"]) for one in self.summary.get("members", ())}

    @cached_property
    def spaces(self) -> dict[str, Space]:
        """Each modality's space, by name."""
        if self.summary["kind"] == "group":
            return next(iter(self.members.values())).spaces
        content = read_document(path := self.folder / MODEL_FOLDER / "model.json")
        try:
            return {one["name"]: space_from_json(one["space"]) for one in content["modalities"]}
        except (LookupError, TypeError) as error:
            raise InputError(damaged(path, f"does not describe the modalities ({error!r})")) from None

    def records(self, stat: str, **keys: str) -> list[MapRecord]:
        """The entries of `summary["maps"]` for a stat.

        Parameters
        ----------
        stat : str
            Such as "weight" or "p_fwe".
        **keys : str
            `contrast`, `modality` or `fold`, to narrow the choice.

        Returns
        -------
        list of dict
        """
        return [one for one in self.summary["maps"] if (keys | {"stat": stat}).items() <= one.items()]

    def read(self, record: MapRecord, modality: str | None = None) -> Floats:
        """The values of a map, or of a modality's `mask`, `mean` or `atlas`.

        Parameters
        ----------
        record : dict
            Its entry in `summary`.
        modality : str, optional
            Needed where the entry names none.

        Returns
        -------
        array
            A flat vector over the modality's whole space.
        """
        paths = [self.folder / name for name in map_files(record)]
        return self.spaces[modality or record["modality"]].read_map(paths)

    def map(self, stat: str, **keys: str) -> Floats:
        """The values of the one map that matches.

        Parameters
        ----------
        stat : str
            Such as "weight" or "p_fwe".
        **keys : str
            `contrast`, `modality` or `fold`, to narrow the choice.

        Returns
        -------
        array
            A flat vector over the modality's whole space.
        """
        records = self.records(stat, **keys)
        if len(records) != 1:
            stats = ", ".join(dict.fromkeys(one["stat"] for one in self.summary["maps"]))
            way_out = "Name the contrast, modality or fold." if records else f"Its stats are: {stats}."
            raise InputError(f"{self.folder} has {len(records)} such maps of {stat!r}. {way_out}")
        return self.read(records[0])
