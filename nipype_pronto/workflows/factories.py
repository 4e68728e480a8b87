"""The ready-made workflows."""

from collections.abc import Mapping
from typing import Any

from nipype import Workflow

from nipype_pronto.analysis.sizing import Size
from nipype_pronto.analysis.study import reading_options
from nipype_pronto.core.machines import build_machine
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import CollectSamples, Predict, ReadTable, WriteReport, WriteResults
from nipype_pronto.interfaces.base import Interface
from nipype_pronto.interfaces.samples import LISTS
from nipype_pronto.settings import ModelSettings, TableSettings, TaskSettings, ValidationSettings, names, pick
from nipype_pronto.workflows.steps import (
    Resources,
    boundary,
    check_options,
    init_kernel_wf,
    init_model_wf,
    same,
)

FILES = ("mask", "atlas", "atlas_labels")
STEPS = ("model", "validation", "weights", "pvalues")
SCORED = ("results_file", "predictions_file", "scores", "score_pvalues")


def init_classification_wf(*, name: str = "classification_wf", **options: Any) -> Workflow:
    """Build a workflow that predicts classes, and maps the weights and their p-values.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    **options
        Those of `init_analysis_wf`. `machine` must be a classifier, and defaults to `"svm"`.

    Returns
    -------
    nipype.Workflow
        With the `inputnode` and `outputnode` of `init_analysis_wf`.

    Examples
    --------
    >>> workflow = init_classification_wf(table="samples.tsv", target="group", confounds=["age"])
    """
    return _for_task("classification", name, {"machine": "svm"} | _given(options))


def init_regression_wf(*, name: str = "regression_wf", **options: Any) -> Workflow:
    """Build a workflow that predicts a number, and maps the weights and their p-values.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    **options
        Those of `init_analysis_wf`. `machine` must be a regressor, and defaults to `"krr"`.

    Returns
    -------
    nipype.Workflow
        With the `inputnode` and `outputnode` of `init_analysis_wf`.

    Examples
    --------
    >>> workflow = init_regression_wf(table="samples.tsv", target="age", machine="gpr")
    """
    return _for_task("regression", name, {"machine": "krr"} | _given(options))


def init_mkl_wf(*, name: str = "mkl_wf", **options: Any) -> Workflow:
    """Build a workflow that learns a kernel weight for each atlas region and modality.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    **options
        Those of `init_analysis_wf`. `machine` is `"svm"` (the default), `"krr"` or `"svr"`.
        `mkl`, the L1 ratio, defaults to 1, which is the sparsest.

    Returns
    -------
    nipype.Workflow
        With the `inputnode` and `outputnode` of `init_analysis_wf`.

    Examples
    --------
    >>> workflow = init_mkl_wf(table="samples.tsv", target="group", atlas="atlas.nii.gz")
    """
    return init_analysis_wf(name=name, **dict[str, Any](mkl=1.0) | _given(options))


def init_analysis_wf(
    *,
    name: str = "analysis_wf",
    report: bool = True,
    shards: int = 1,
    num_threads: int | None = None,
    size: Size | None = None,
    mask_threshold: float | None = None,
    command: str | None = None,
    **options: Any,
) -> Workflow:
    """Build a workflow from images to a results folder, with any machine.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    report : bool
        Whether to end with `report.html`.
    shards : int
        The number of jobs that each long step is split into.
    num_threads : int, optional
        Threads per job. The default is the allocation's cores, or 1 under MultiProc.
    size : Size, optional
        The size of the study, from which each node's memory is estimated.
    mask_threshold : float, optional
        The threshold that makes a mask of a probability map.
    command : str, optional
        The command line, to be recorded in the results.
    **options
        Any setting, named as on the command line (`cost=1`, `confounds=["age"]`), and any field of
        `inputnode` that is already known (`table="samples.tsv"`).

    Returns
    -------
    nipype.Workflow
        With `target`, the samples come from `inputnode.table`. Without it they come from `inputnode.images`
        and `labels`, with optional `ids`, `groups`, `strata`, `folds`, `weights`, `confounds` and `ipw`.
        Either way `inputnode` also takes `mask`, `atlas`, `atlas_labels`, `mesh` and `out_dir`.

        `outputnode` has `results_dir`, `results_file`, `predictions_file`, `scores`, `score_pvalues`,
        `weight_maps`, `maps`, `kernel_weights` and `report`.

    Raises
    ------
    TypeError
        If an option is unknown.
    InputError
        If a setting is out of range, or cannot go with another.

    Examples
    --------
    >>> workflow = init_analysis_wf(target="group", machine="logistic", permutations=5000)
    >>> workflow.inputs.inputnode.table = "samples.tsv"
    >>> workflow.inputs.inputnode.out_dir = "results"
    >>> outputs = run_workflow(workflow)
    """
    options = _given(options)
    from_table = "target" in options
    if "table" in options and not from_table:
        raise InputError("A table needs `target`, the column to predict.")
    reader, sample_fields = (
        (ReadTable, ["table"]) if from_table else (CollectSamples, ["images", "labels", *LISTS])
    )
    fields = [*sample_fields, *FILES, "mesh", "out_dir"]
    fitting = names(ModelSettings) + names(ValidationSettings)
    check_options(options, fields + _settings_taken_by(reader) + fitting)
    # With lists, `folds` is either a setting or each sample's fold.
    presets = {
        key: options.pop(key) for key in fields if key in options and not _is_fold_setting(key, options)
    }
    model = pick(ModelSettings, options)
    for record in (TableSettings, TaskSettings, ValidationSettings):
        pick(record, options)  # Refuses a bad value now, not when its node runs.
    derived = reading_options(model)

    resources = Resources(shards, num_threads, size or Size())
    inputnode = boundary("inputnode", fields, presets)
    outputnode = boundary(
        "outputnode", ["results_dir", *SCORED, "weight_maps", "maps", "kernel_weights", "report"]
    )
    for_reader = {key: value for key, value in options.items() if from_table or key != "folds"} | derived
    read = resources.node(reader, "read_table" if from_table else "collect_samples", "read", for_reader)
    kernel_wf = init_kernel_wf(
        resources=resources, by_region=model.mkl is not None, mask_threshold=mask_threshold
    )
    model_wf = init_model_wf(resources=resources, **{key: options[key] for key in fitting if key in options})
    write = resources.node(WriteResults, "write_results", "maps", {"command": command})

    workflow = Workflow(name)
    workflow.connect([
        (inputnode, read, same(*sample_fields)),
        (inputnode, kernel_wf, [(field, f"inputnode.{field}") for field in FILES]),
        (inputnode, write, same("out_dir", "mesh")),
        (read, kernel_wf, [("sources", "inputnode.sources")]),
        (inputnode, model_wf, [("mesh", "inputnode.mesh")]),
        (read, model_wf, [("samples", "inputnode.samples")]),
        (kernel_wf, model_wf, [("outputnode.kernel", "inputnode.kernel")]),
        (model_wf, write, [(f"outputnode.{step}", step) for step in STEPS]),
        (write, outputnode, same(*SCORED, "weight_maps", "maps", "kernel_weights")),
    ])  # fmt: skip
    last = write
    if report:
        last = resources.node(WriteReport, "write_report", "report", {})
        workflow.connect([
            (write, last, same("results_dir")),
            (inputnode, last, same("mesh")),
            (last, outputnode, same("report")),
        ])  # fmt: skip
    workflow.connect(last, "results_dir", outputnode, "results_dir")
    return workflow


def init_prediction_wf(
    *, name: str = "prediction_wf", num_threads: int | None = None, **options: Any
) -> Workflow:
    """Build a workflow that applies a saved model to new samples, and scores those that have labels.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    num_threads : int, optional
        Threads to use. The default is the allocation's cores, or 1 under MultiProc.
    **options
        The settings `target`, `image`, `groups`, `strata`, `missing`, `events`, `tr`, `permutations` and
        `seed`, and any field of `inputnode` that is already known.

    Returns
    -------
    nipype.Workflow
        `inputnode` takes `model` (a results folder), `out_dir`, and either `table`, or `images` with optional
        `labels`, `ids` and `confounds`. `outputnode` has `results_dir`, `results_file`, `predictions_file`,
        `scores` and `score_pvalues`.

    Examples
    --------
    >>> workflow = init_prediction_wf(model="results", table="new_samples.tsv", out_dir="predictions")
    """
    fields = ["model", "table", "images", "labels", "ids", "confounds", "out_dir"]
    check_options(options, fields + _settings_taken_by(Predict))
    inputnode = boundary("inputnode", fields, {key: options.pop(key) for key in fields if key in options})
    outputnode = boundary("outputnode", ["results_dir", *SCORED])
    predict = Resources(num_threads=num_threads).node(Predict, "predict", "mask", options)
    workflow = Workflow(name)
    workflow.connect(
        [(inputnode, predict, same(*fields)), (predict, outputnode, same("results_dir", *SCORED))]
    )
    return workflow


def _for_task(task: str, name: str, options: dict[str, Any]) -> Workflow:
    machine = build_machine(pick(ModelSettings, options))
    if machine.task != task:
        raise InputError(f"The {machine.title} is for {machine.task}. Use init_{machine.task}_wf.")
    return init_analysis_wf(name=name, **options)


def _settings_taken_by(kind: type[Interface]) -> list[str]:
    """The settings of the table, the task and the validation that are inputs of the Interface."""
    declared = names(TableSettings) + names(TaskSettings) + names(ValidationSettings)
    return [name for name in declared if name in kind.input_spec.class_trait_names()]


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _is_fold_setting(key: str, options: Mapping[str, Any]) -> bool:
    return key == "folds" and (isinstance(options[key], str) or not hasattr(options[key], "__len__"))
