"""Ready-made Nipype workflows, and the runner for them.

factories
    Whole analyses, from images to a results folder, and prediction with a saved model.
group
    An analysis for each participant, and one result for the group.
steps
    The two halves of an analysis, and `Resources`, which sets each node's cores, memory and shards.
nodes
    `StepNode`, the Node that the steps run in.
runner
    `run_workflow`, which runs any Nipype workflow on this machine or on a cluster.
graph
    `write_graph`, which draws a workflow.
"""

from nipype_pronto.analysis.sizing import Size
from nipype_pronto.workflows.factories import (
    init_analysis_wf,
    init_classification_wf,
    init_mkl_wf,
    init_prediction_wf,
    init_regression_wf,
)
from nipype_pronto.workflows.group import init_group_wf
from nipype_pronto.workflows.runner import run_workflow
from nipype_pronto.workflows.steps import Resources, init_kernel_wf, init_model_wf

__all__ = [
    "Resources",
    "Size",
    "init_analysis_wf",
    "init_classification_wf",
    "init_group_wf",
    "init_kernel_wf",
    "init_mkl_wf",
    "init_model_wf",
    "init_prediction_wf",
    "init_regression_wf",
    "run_workflow",
]
