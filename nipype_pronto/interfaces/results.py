"""Interfaces that write results folders. They always run, since a cache cannot see those folders."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, File, TraitedSpec, traits

from nipype_pronto.analysis.exports import as_saved_model
from nipype_pronto.analysis.prediction import expectations, read_cohort, write_predictions
from nipype_pronto.analysis.results import STEP_RECORDS, write_results
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import InputSpec, Interface
from nipype_pronto.interfaces.inputs import (
    Location,
    Locations,
    existing_files,
    leaves,
    record_input,
    with_settings,
)
from nipype_pronto.interfaces.maps import map_list, maps_by_stat
from nipype_pronto.io.results.maps import files_by_stat
from nipype_pronto.io.results.model import MODEL_FOLDER, SavedModel, load_model
from nipype_pronto.io.results.provenance import describe_saved_model
from nipype_pronto.io.results.publish import check_inputs_stay
from nipype_pronto.io.store.records import ORIGIN, files_behind, load_record
from nipype_pronto.io.store.stamps import sample_files
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import Study
from nipype_pronto.settings import TableSettings, TaskSettings, ValidationSettings, check_needs, pick

OUT_DIR_HELP = "the results folder (default: `results` in the node's own folder)"


class ScoredOutputSpec(TraitedSpec):
    results_dir = Directory(exists=True, desc="the results folder")
    results_file = File(exists=True, desc="results.json")
    predictions_file = File(exists=True, desc="predictions.tsv")
    scores = traits.Dict(traits.Str, traits.Float, desc="scores by name")
    score_pvalues = traits.Dict(traits.Str, traits.Float, desc="their permutation p-values")


def _scored(content: dict[str, Any], out_dir: Path) -> dict[str, Any]:
    return {
        "results_dir": str(out_dir),
        "results_file": str(out_dir / "results.json"),
        "predictions_file": str(out_dir / "predictions.tsv"),
        "scores": content["scores"],
        "score_pvalues": content["score_pvalues"],
    }


class WriteResultsInputSpec(InputSpec):
    model = record_input("from a training Interface")
    validation = record_input("from CrossValidate")
    weights = record_input("from RecoverWeights")
    pvalues = record_input("from MapPValues")
    region_scores = record_input("from ScoreRegions", mandatory=False)
    sphere_scores = record_input("from MapSearchlight", mandatory=False)
    out_dir = Location(desc=OUT_DIR_HELP)
    command = traits.Str(desc="the command line, for the record")
    mesh = existing_files("the report's surfaces, which must not be replaced")


class WriteResultsOutputSpec(ScoredOutputSpec):
    weight_maps = map_list("a weight map per modality and contrast")
    maps = maps_by_stat("each stat's files")
    kernel_weights = traits.Dict(traits.Str, traits.Float, desc="each kernel's weight, summing to 1")


class WriteResults(Interface):
    """Put scores, predictions, maps and the saved model into one folder, whole or not at all.

    Parameters
    ----------
    model, validation, weights, pvalues : folder
        The outputs of the four steps, all from one fit.
    region_scores, sphere_scores : folder, optional
        From `ScoreRegions` and `MapSearchlight`.
    out_dir : path
        The results folder.

    Returns
    -------
    results_dir, results_file, predictions_file : path
        The folder, and its main files.
    scores, score_pvalues : dict
        By name.

    Examples
    --------
    >>> write = WriteResults(model="model", validation="validation", weights="weights", pvalues="pvalues")
    >>> write.inputs.out_dir = "diagnosis"
    >>> Path(write.run().outputs.results_file).name
    'results.json'
    """

    input_spec = WriteResultsInputSpec
    output_spec = WriteResultsOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        out_dir = Path(given.get("out_dir", folder / "results"))
        record, validation = (
            load_record(given["model"], TrainingRecord),
            load_record(given["validation"], CrossValidation),
        )
        inputs = {*self.inputs.paths("files"), *files_behind(self.inputs.paths("record"))}
        check_inputs_stay(out_dir, [*sample_files(record.study.modalities), *inputs])
        steps = {name: given[name] for name in STEP_RECORDS if name in given}
        content = write_results(record, validation, steps, out_dir, given.get("command"))
        maps = files_by_stat(content["maps"], out_dir)
        more = {"maps": maps, "weight_maps": maps["weight"], "kernel_weights": content["kernel_weights"]}
        return _scored(content, out_dir) | more


class WriteReportInputSpec(InputSpec):
    results_dir = Location(exists=True, mandatory=True, desc="from WriteResults")
    mesh = existing_files("the surface to draw maps on: a file per hemisphere")


class WriteReportOutputSpec(TraitedSpec):
    report = File(exists=True, desc="report.html")
    results_dir = Directory(exists=True, desc="the results folder, now with the report")


class WriteReport(Interface):
    """Make `report.html` and its figures from the saved results alone.

    Parameters
    ----------
    results_dir : path
        From `WriteResults`.
    mesh : list of paths
        The surface to draw maps on, a file per hemisphere.

    Returns
    -------
    report : path
        The page.

    Examples
    --------
    >>> report = WriteReport(results_dir="diagnosis")
    >>> Path(report.run().outputs.report).name
    'report.html'
    """

    input_spec = WriteReportInputSpec
    output_spec = WriteReportOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        from nipype_pronto.report import write_report

        report = write_report(Path(given["results_dir"]), mesh=given.get("mesh", ()))
        return {"report": str(report), "results_dir": given["results_dir"]}


@with_settings(TableSettings, "target", "image", "where", "groups", "strata", "missing")
@with_settings(TaskSettings, "tr")
@with_settings(ValidationSettings, "permutations", "seed")
class PredictInputSpec(InputSpec):
    model = Location(
        exists=True,
        mandatory=True,
        desc="a results folder, the `weights` of RecoverWeights, or the `model` of a training Interface",
    )
    table = Location(
        exists=True, files=True, xor=["images"], desc="the new samples, read as the training table was"
    )
    join = existing_files("more tables, joined to `table` by participant")
    images = Locations(
        exists=True, xor=["table"], desc="an image per sample, or with `events` a file per run"
    )
    events = traits.Union(
        traits.Str,
        Locations(exists=True),
        xor=["labels"],
        desc="the `table`'s column of BIDS events files, or a list of one for each of the `images`",
    )
    labels = traits.Any(xor=["events"], desc="their labels, to score the predictions")
    ids = traits.Any(desc="each sample's participant")
    sites = traits.Any(desc="each sample's site, if the model harmonises them")
    confounds = traits.Dict(traits.Str, traits.Any, desc="name to a value per sample")
    out_dir = Location(desc=OUT_DIR_HELP)

    def _of_kind(self, kind: str) -> list[tuple[str, str]]:
        """`model` is a record, unless it holds a saved model. That needs no earlier step, and no pickle."""
        folders = [Path(one) for one in leaves(self.given().get("model", []))] if kind == "record" else []
        unsaved = [one for one in folders if (one / ORIGIN).exists() and not (one / MODEL_FOLDER).exists()]
        return super()._of_kind(kind) + [(str(one), "model") for one in unsaved]


class Predict(Interface):
    """Apply a model to new samples, and score those that have labels.

    Parameters
    ----------
    model : path
        A results folder, the `weights` of `RecoverWeights`, or the `model` of a training Interface.
    table : path
        The new samples. Or give `images`, with any `labels` or `events`, `ids` and `confounds`.
    out_dir : path
        The folder for the predictions.

    Returns
    -------
    results_dir, results_file, predictions_file : path
        The folder, and its main files.
    scores, score_pvalues : dict
        By name.

    Examples
    --------
    >>> predict = Predict(model="model", images=["sub-001.nii.gz", "sub-002.nii.gz"])
    >>> rows = Path(predict.run().outputs.predictions_file).read_text().splitlines()
    >>> [row.split()[2] for row in rows]
    ['predicted', 'control', 'patient']
    """

    input_spec = PredictInputSpec
    output_spec = ScoredOutputSpec
    needs: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("image", "join", "where", "groups", "strata"), "table"),
        **dict.fromkeys(("labels", "ids", "sites", "confounds"), "images"),
    }
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        if self.inputs.paths("record"):
            record = load_record(given["model"], TrainingRecord)
            model, analysis = as_saved_model(record, folder), record.analysis()
            origin = {"machine": analysis.machine.title, "n_samples": len(analysis.samples)}
        else:
            model, origin = load_model(given["model"]), describe_saved_model(given["model"])
        if "table" in given:
            if not isinstance(given.get("events", ""), str):
                raise InputError("With `table`, `events` names a column or a pattern, and is not a list.")
            study = read_cohort(model, Path(given["table"]), given)
        elif "images" in given:
            study = self._from_lists(model, given)
        else:
            raise InputError("Predict needs `table` or `images`.")
        out_dir = Path(given.get("out_dir", folder / "predictions"))
        content = write_predictions(
            model, study, pick(ValidationSettings, given), out_dir, self.inputs.paths("files"), origin
        )
        return _scored(content, out_dir)

    @staticmethod
    def _from_lists(model: SavedModel, given: dict[str, Any]) -> Study:
        check_needs(given, {"target": "events", "tr": "events"})
        task = {name: model.reading.task.get(name) for name in ("connectome", "time_axis")}
        task = model.reading.task | given | {"events": None} if "events" in given else task
        if bool(model.reading.harmonise) != ("sites" in given):
            raise InputError("Give `sites` if the model harmonises sites, and only then.")
        return study_from_lists(
            given["images"],
            given.get("labels"),
            regression=not model.reading.classes,
            ids=given.get("ids"),
            sites=given.get("sites"),
            sites_name=model.reading.harmonise or "",
            confounds=given.get("confounds"),
            missing=given.get("missing", model.reading.missing),
            events=list(leaves(given.get("events", []))),
            target=given.get("target", model.reading.target),
            task=pick(TaskSettings, task),
            trained=expectations(model),
        )
