"""The ready-made workflows."""

from collections.abc import Mapping
from typing import Any

from nipype import Node, Workflow

from nipype_pronto.analysis.local import with_default_machine
from nipype_pronto.analysis.sizing import Size
from nipype_pronto.analysis.study import reading_options
from nipype_pronto.core.machines import build_machine
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import CollectSamples, Predict, ReadTable, WriteReport, WriteResults
from nipype_pronto.interfaces.base import Interface
from nipype_pronto.interfaces.samples import LISTS
from nipype_pronto.interfaces.wording import errors_in_trait_names
from nipype_pronto.settings import (
    LocalSettings,
    ModelSettings,
    TableSettings,
    TaskSettings,
    ValidationSettings,
    names,
    pick,
)
from nipype_pronto.workflows.steps import (
    FITTING,
    Resources,
    boundary,
    check_options,
    init_kernel_wf,
    init_model_wf,
    inputs_of,
    local_steps,
    same,
)

FILES = ("mask", "atlas", "atlas_labels")
STEPS = ("model", "validation", "weights", "pvalues")
SCORED = ("results_file", "predictions_file", "scores", "score_pvalues")
WRITTEN = ("weight_maps", "maps", "kernel_weights")
OF_KERNEL = ("mask_file", "kernel_file", "ids_file")
OF_MODEL = ("dual_file", "model")


def init_classification_wf(*, name: str = "classification_wf", **options: Any) -> Workflow:
    """Build a workflow that predicts classes, and maps the weights and their p-values.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    **options
        Those of `init_analysis_wf`. `machine` must be a classifier, and defaults to `"svm"`, or with
        `searchlight` to `"ridge"`.

    Returns
    -------
    nipype.Workflow
        With the `inputnode` and `outputnode` of `init_analysis_wf`.

    Examples
    --------
    >>> workflow = init_classification_wf(table="samples.tsv", target="group", confounds=["age"])
    """
    return _for_task("classification", name, {"machine": "svm"} | with_default_machine(_given(options)))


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
        The command line, to be recorded in the results. Errors then name its options, not keywords.
    **options
        Any setting, named as on the command line (`cost=1`, `confounds=["age"]`), and any field of
        `inputnode` that is already known (`table="samples.tsv"`).

    Returns
    -------
    nipype.Workflow
        With `target` and no `images`, the samples come from `inputnode.table`. Otherwise they come from
        `inputnode.images` and `labels`, with optional `ids`, `groups`, `strata`, `folds`, `weights`, `runs`,
        `confounds` and `ipw`; or from fMRI runs as `images`, with `events` and any `confounds_files`.
        Either way `inputnode` also takes `mask`, `atlas`, `atlas_labels`, `mesh`, `out_dir` and every
        setting, such as `cost` and `classes`. It has `mkl` and `searchlight` only if they are given here,
        as `per_region` must be. With `by`, the workflow is that of `init_group_wf`.

        `outputnode` has `results_dir`, `results_file`, `predictions_file`, `scores`, `score_pvalues`,
        `weight_maps`, `maps`, `kernel_weights`, `report`, `samples_file`, `mask_file`, `kernel_file`,
        `ids_file`, `dual_file` and the trained `model`.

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
    options = with_default_machine(_given(options))
    if "by" in options:
        from nipype_pronto.workflows.group import init_group_wf

        running: dict[str, Any] = {
            "report": report,
            "shards": shards,
            "num_threads": num_threads,
            "size": size,
        }
        return init_group_wf(name=name, command=command, mask_threshold=mask_threshold, **running | options)
    local = {key: options.pop(key) for key in names(LocalSettings) if key in options}
    from_table = "target" in options and "images" not in options
    if "table" in options and "target" not in options:
        raise InputError("A table needs `target`, the column to predict.")
    reader, data = (ReadTable, ["table"]) if from_table else (CollectSamples, ["images", "labels", *LISTS])
    # With lists, names such as `groups` and `folds` stand for a value per sample, and not for a setting.
    reading = [key for key in _settings_of(reader) if key not in data]
    fitting = [key for key in FITTING if key not in data]
    check_options(
        options, [*data, *FILES, "mesh", "out_dir", *reading, *fitting, *names(LocalSettings), "by"]
    )
    settings = {key: options[key] for key in reading + fitting if key in options}
    if not from_table and _is_fold_setting(options.get("folds", [])):
        settings["folds"] = options.pop("folds")
    with errors_in_trait_names(wanted=command is None):
        for record in (TableSettings, TaskSettings, ValidationSettings):
            pick(record, settings)  # Refuses a bad value now, not when its node runs.
        model, products = (
            pick(ModelSettings, settings),
            [kind.product for kind in local_steps(local).values()],
        )
        if settings.get("betas") and model.average == "block":
            raise InputError(
                "--average block is for volumes. For a beta per condition, use --betas run alone."
            )
        derived, resources = reading_options(model), Resources(shards, num_threads, size or Size())
    if model.mkl is None:  # The kernels are split, or not, when the graph is built.
        fitting.remove("mkl")
    if "searchlight" in local:
        fitting.append("searchlight")
        options["searchlight"] = local["searchlight"]

    inputnode = boundary("inputnode", [*data, *FILES, "mesh", "out_dir", *reading, *fitting], options)
    outputnode = boundary(
        "outputnode",
        ["results_dir", *SCORED, *WRITTEN, "report", "samples_file", *OF_KERNEL, *OF_MODEL, *products],
    )
    read = resources.node(reader, "read_table" if from_table else "collect_samples", "read", derived)
    kernel_wf = init_kernel_wf(
        resources=resources, by_region=model.mkl is not None, mask_threshold=mask_threshold
    )
    model_wf = init_model_wf(
        resources=resources, **local, **{key: settings[key] for key in FITTING & settings.keys()}
    )
    write = resources.node(WriteResults, "write_results", "maps", {"command": command})

    workflow = Workflow(name)
    workflow.connect([
        (inputnode, read, same(*data, *reading, *inputs_of(reader, fitting))),
        (inputnode, kernel_wf, [(field, f"inputnode.{field}") for field in FILES]),
        (inputnode, model_wf, [(field, f"inputnode.{field}") for field in ("mesh", *fitting)]),
        (inputnode, write, same("out_dir", "mesh")),
        (read, kernel_wf, [("sources", "inputnode.sources")]),
        (read, model_wf, [("samples", "inputnode.samples")]),
        (kernel_wf, model_wf, [("outputnode.kernel", "inputnode.kernel")]),
        (model_wf, write, [(f"outputnode.{step}", step) for step in (*STEPS, *products)]),
        (read, outputnode, same("samples_file")),
        (kernel_wf, outputnode, [(f"outputnode.{field}", field) for field in OF_KERNEL]),
        (model_wf, outputnode, [(f"outputnode.{field}", field) for field in (*OF_MODEL, *products)]),
        (write, outputnode, same(*SCORED, *WRITTEN)),
    ])  # fmt: skip
    end_with_report(workflow, write, inputnode, outputnode, resources if report else None)
    for node in map(workflow.get_node, workflow.list_node_names()):
        node.interface.from_command = command is not None
    return workflow


def init_prediction_wf(
    *, name: str = "prediction_wf", num_threads: int | None = None, report: bool = True, **options: Any
) -> Workflow:
    """Build a workflow that applies a saved model to new samples, and scores those that have labels.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    num_threads : int, optional
        Threads to use. The default is the allocation's cores, or 1 under MultiProc.
    report : bool
        Whether to end with `report.html`.
    **options
        The settings `target`, `image`, `join`, `where`, `groups`, `strata`, `missing`, `events`, `tr`,
        `permutations` and `seed`, and any field of `inputnode` that is already known.

    Returns
    -------
    nipype.Workflow
        `inputnode` takes `model` (a results folder, or a trained `model`), `out_dir`, those settings, and
        either `table`, or `images` with optional `labels` or `events`, `ids` and `confounds`. `outputnode`
        has `results_dir`, `results_file`, `predictions_file`, `scores`, `score_pvalues` and `report`.

    Examples
    --------
    >>> workflow = init_prediction_wf(model="results", table="new_samples.tsv", out_dir="predictions")
    """
    data = ["model", "table", "images", "labels", "ids", "confounds", "out_dir"]
    fields = data + _settings_of(Predict)
    check_options(options, fields)
    inputnode = boundary("inputnode", fields, options)
    outputnode = boundary("outputnode", ["results_dir", *SCORED, "report"])
    resources, workflow = Resources(num_threads=num_threads), Workflow(name)
    predict = resources.node(Predict, "predict", "mask", {})
    workflow.connect([(inputnode, predict, same(*fields)), (predict, outputnode, same(*SCORED))])
    end_with_report(workflow, predict, inputnode, outputnode, resources if report else None)
    return workflow


def end_with_report(
    workflow: Workflow, write: Node, inputnode: Node, outputnode: Node, resources: Resources | None
) -> None:
    """Pass the `results_dir` of a node to `outputnode`, through the report if there are resources for one."""
    if resources:
        report = resources.node(WriteReport, "write_report", "report", {})
        workflow.connect([(write, report, same("results_dir")), (report, outputnode, same("report"))])
        if "mesh" in inputnode.inputs.copyable_trait_names():
            workflow.connect(inputnode, "mesh", report, "mesh")
    workflow.connect(report if resources else write, "results_dir", outputnode, "results_dir")


def _for_task(task: str, name: str, options: dict[str, Any]) -> Workflow:
    with errors_in_trait_names():
        machine = build_machine(pick(ModelSettings, options))
    if machine.task != task:
        raise InputError(f"The {machine.title} is for {machine.task}. Use init_{machine.task}_wf.")
    return init_analysis_wf(name=name, **options)


def _settings_of(kind: type[Interface]) -> list[str]:
    """The settings of the table, the task and the validation that are inputs of the Interface."""
    return inputs_of(kind, names(TableSettings) + names(TaskSettings) + names(ValidationSettings))


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _is_fold_setting(folds: Any) -> bool:
    """Whether it is a number or "loo", and not each sample's fold."""
    return isinstance(folds, str) or not hasattr(folds, "__len__")
