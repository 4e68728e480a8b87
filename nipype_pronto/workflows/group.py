"""The workflow that analyses each participant, and then the group."""

from collections.abc import Sequence
from typing import Any

from nipype import Merge, Node, Workflow

from nipype_pronto.analysis.members import Members, list_members, member_labels
from nipype_pronto.analysis.sizing import Size
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import WriteGroupResults
from nipype_pronto.interfaces.wording import errors_in_trait_names
from nipype_pronto.settings import TableSettings, pick
from nipype_pronto.workflows.factories import end_with_report, init_analysis_wf
from nipype_pronto.workflows.steps import Resources, boundary, local_steps, same

WRITTEN = ("results_file", "by_file", "scores", "score_pvalues", "maps")


def init_group_wf(
    *,
    by: str,
    values: Sequence[str] | None = None,
    name: str = "group_wf",
    report: bool = True,
    shards: int = 1,
    num_threads: int | None = None,
    size: Size | None = None,
    command: str | None = None,
    **options: Any,
) -> Workflow:
    """Build a workflow with an analysis for each value of a column, and one result for their group.

    Parameters
    ----------
    by : str
        The column of the table, such as `"participant_id"`.
    values : sequence of str, optional
        The values to analyse. By default they are read from `table` now, so give them if the table comes
        from another node.
    name : str
        The workflow's name, unique within its parent.
    report : bool
        Whether to end with the group's `report.html`.
    shards, num_threads, size, command
        As in `init_analysis_wf`. `size` is that of the largest member.
    **options
        Those of `init_analysis_wf`, for samples that come from a table.

    Returns
    -------
    nipype.Workflow
        `inputnode` is that of `init_analysis_wf`, without `where`. `outputnode` has `results_dir`,
        `results_file`, `by_file`, the mean `scores`, their `score_pvalues`, `maps` and `report`.

    Examples
    --------
    >>> workflow = init_group_wf(
    ...     by="participant_id", table="runs.tsv", events="events", target="trial_type", searchlight=6
    ... )
    """
    options = {key: value for key, value in options.items() if value is not None}
    if "target" not in options or "images" in options or (values is None and "table" not in options):
        raise InputError(
            "`by` needs a `target`, and a `table` or else the `values` that the table will hold."
        )
    with errors_in_trait_names(wanted=command is None):
        if "table" in options:
            chosen = [f"{by}={value}" for value in values or ()]
            members = list_members(by, options | {"where": [*pick(TableSettings, options).where, *chosen]})
        else:
            members = Members(by, tuple(map(str, values or ())), pick(TableSettings, options).where)
    resources, out_dir = Resources(shards, num_threads, size or Size()), options.pop("out_dir", None)
    # Nipype's own write_graph does not quote names, and Graphviz stops at a hyphen.
    labels = member_labels([value.replace("-", "_") for value in members.names])
    analyses = [
        init_analysis_wf(
            name=f"by_{label}",
            report=False,
            command=command,
            **vars(resources),
            **dict[str, Any](options, where=members.conditions(value)),
        )
        for value, label in zip(members.names, labels, strict=True)
    ]
    first = analyses[0].get_node("inputnode").inputs
    shared = [field for field in first.copyable_trait_names() if field not in ("where", "out_dir")]
    inputnode = boundary(
        "inputnode", [*shared, "out_dir"], {key: options.get(key) for key in shared} | {"out_dir": out_dir}
    )
    outputnode = boundary("outputnode", ["results_dir", *WRITTEN, "report"])
    about = {
        "by": members.column,
        "names": list(members.names),
        "notes": list(members.notes),
        "excluded": list(members.excluded),
        "shared_groups": list(members.shared_groups),
        "command": command,
    }
    write = resources.node(WriteGroupResults, "write_group_results", "maps", about)
    write.interface.from_command = command is not None

    workflow = Workflow(name)
    workflow.connect([(inputnode, write, same("out_dir", "mesh")), (write, outputnode, same(*WRITTEN))])
    workflow.connect(
        [(inputnode, one, [(field, f"inputnode.{field}") for field in shared]) for one in analyses]
    )
    gathered = {"results_dir": "results_dirs", "model": "model"}
    for output, field in (
        gathered | {kind.product: kind.product for kind in local_steps(options).values()}
    ).items():
        merge = Node(Merge(len(analyses)), name=f"all_{field}", run_without_submitting=True)
        for number, analysis in enumerate(analyses, 1):
            workflow.connect(analysis, f"outputnode.{output}", merge, f"in{number}")
        workflow.connect(merge, "out", write, field)
    end_with_report(workflow, write, inputnode, outputnode, resources if report else None)
    return workflow
