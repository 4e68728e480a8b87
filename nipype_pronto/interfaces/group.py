"""The Interface that makes one result of the members' analyses."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from nipype_pronto.analysis.group import Member, write_group
from nipype_pronto.analysis.members import Members
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.local.regions import RegionScores
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import InputSpec, Interface
from nipype_pronto.interfaces.inputs import Location, existing_files
from nipype_pronto.interfaces.maps import maps_by_stat
from nipype_pronto.interfaces.results import OUT_DIR_HELP
from nipype_pronto.io.results.maps import files_by_stat
from nipype_pronto.io.results.publish import check_inputs_stay
from nipype_pronto.io.saved import Results
from nipype_pronto.io.store.records import check_kind, files_behind, load_origin, load_record
from nipype_pronto.io.store.stamps import sample_files

RECORDS = ("model", "region_scores", "sphere_scores")
REMARKS = ("mesh", "notes", "command", "excluded", "shared_groups")


def _for_each(desc: str, **metadata: Any) -> InputMultiObject:
    return InputMultiObject(Location(exists=True), desc=desc, **metadata)


class WriteGroupResultsInputSpec(InputSpec):
    by = traits.Str("member", usedefault=True, desc="what the members are values of, such as participant_id")
    names = traits.List(traits.Str, mandatory=True, desc="the members, in the order of the other inputs")
    results_dirs = _for_each("each member's, from WriteResults", mandatory=True)
    model = _for_each("each member's, from a training Interface", mandatory=True)
    region_scores = _for_each("each member's, from ScoreRegions")
    sphere_scores = _for_each("each member's, from MapSearchlight")
    mesh = existing_files("for clusters on a surface: a file per hemisphere")
    out_dir = Location(desc=OUT_DIR_HELP)
    notes = traits.List(traits.Str, desc="remarks on how the members were chosen, for the record")
    excluded = traits.List(traits.Str, desc="those that were left out, for the record")
    shared_groups = traits.List(traits.Str, desc="families or the like that several members share")
    command = traits.Str(desc="the command line, for the record")


class WriteGroupResultsOutputSpec(TraitedSpec):
    results_dir = Directory(exists=True, desc="the results folder, with each member's under by/")
    results_file = File(exists=True, desc="results.json")
    by_file = File(exists=True, desc="by.tsv: each member's scores and p-values")
    scores = traits.Dict(traits.Str, traits.Float, desc="the members' mean scores")
    score_pvalues = traits.Dict(traits.Str, traits.Float, desc="their p-values, from the members' shuffles")
    maps = maps_by_stat("each stat's files")


class WriteGroupResults(Interface):
    """Test the members' scores and maps as a group, and put all into one folder, whole or not at all.

    Parameters
    ----------
    names : list of str
        The members, such as participants.
    results_dirs, model : list of folders
        Each member's results and trained model, from analyses with the same settings.
    region_scores, sphere_scores : list of folders
        Each member's, if its results hold them.
    out_dir : path
        The results folder.

    Returns
    -------
    results_dir, results_file, by_file : path
        The folder, and its main files.
    scores, score_pvalues : dict
        The means by name, and their p-values.

    Examples
    --------
    >>> from nipype_pronto.workflows import init_classification_wf, run_workflow
    >>> sites = ["north", "south"]
    >>> done = [
    ...     run_workflow(
    ...         init_classification_wf(
    ...             table="samples.tsv", target="group", where=[f"site={site}"], permutations=19, report=False
    ...         ),
    ...         work_dir=site,
    ...     )
    ...     for site in sites
    ... ]
    >>> group = WriteGroupResults(by="site", names=sites, out_dir="both")
    >>> group.inputs.results_dirs = [one["write_results"].results_dir for one in done]
    >>> group.inputs.model = [one["train"].model for one in done]
    >>> Path(group.run().outputs.by_file).name
    'by.tsv'
    """

    input_spec = WriteGroupResultsInputSpec
    output_spec = WriteGroupResultsOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        names, out_dir = (
            Members(given["by"], tuple(given["names"])).names,
            Path(given.get("out_dir", folder / "results")),
        )
        lists = {key: given[key] for key in ("results_dirs", *RECORDS) if key in given}
        if short := [key for key, folders in lists.items() if len(folders) != len(names)]:
            raise InputError(f"There are {len(names)} `names`, and another number of `{short[0]}`.")
        members = [
            _member(name, {key: own[at] for key, own in lists.items()}) for at, name in enumerate(names)
        ]
        inputs = [*files_behind(given["model"]), *given.get("mesh", ())]
        check_inputs_stay(
            out_dir, inputs + [path for one in members for path in sample_files(one.record.study.modalities)]
        )
        remarks = {key: given[key] for key in REMARKS if key in given}
        content = write_group(given["by"], members, out_dir, **remarks)
        return {
            "results_dir": str(out_dir),
            "results_file": str(out_dir / "results.json"),
            "by_file": str(out_dir / "by.tsv"),
            "scores": content["scores"],
            "score_pvalues": content["score_pvalues"],
            "maps": files_by_stat(content["maps"], out_dir),
        }


def _member(name: str, folders: dict[str, str]) -> Member:
    """The member, if its folders are all of one analysis."""
    for kind in RECORDS:
        if kind in folders:
            check_kind(folders[kind], kind)
            if load_origin(folders[kind]).lineage["model"] != load_origin(folders["model"]).identity:
                raise InputError(f"The `{kind}` of {name} come from another `model`. Check the lists' order.")
    record, results = load_record(folders["model"], TrainingRecord), Results(folders["results_dirs"])
    if results.summary["kind"] != "analysis" or results.summary["settings"]["where"] != list(
        record.study.request.columns.where
    ):
        raise InputError(f"{results.folder} does not hold the results of the `model` of {name}.")
    for kind, entry in (("region_scores", "region_scores"), ("sphere_scores", "searchlight")):
        if (kind in folders) != bool(results.summary[entry]):
            raise InputError(f"Give `{kind}` if the members' results hold them, and only then.")
    regions = load_record(folders["region_scores"], RegionScores) if "region_scores" in folders else None
    return Member(name, record, results, regions, folders.get("sphere_scores"))
