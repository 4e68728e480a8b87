"""The factories inside other people's pipelines, under Nipype's own plugins and settings."""

import subprocess
import sys

import numpy as np
import pytest
from nipype import DataGrabber, DataSink, IdentityInterface, JoinNode, Node, SelectFiles, Workflow
from open_chain import run_and_check
from sklearn.svm import NuSVC
from studies import decisions, run

from nipype_pronto.errors import InputError
from nipype_pronto.io.saved import Results
from nipype_pronto.workflows import (
    Size,
    init_classification_wf,
    init_mkl_wf,
    init_prediction_wf,
    init_regression_wf,
    run_workflow,
)

QUICK = {"permutations": 19, "report": False}


def pipeline_in(folder):
    pipeline = Workflow("theirs", base_dir=str(folder / "work"))
    pipeline.config["execution"] = {"crashdump_dir": str(folder), "poll_sleep_duration": 0.05}
    return pipeline


def test_an_outside_node_at_each_edge(tiny, tmp_path):
    run_and_check(tiny, tmp_path, "MultiProc", n_procs=1, mp_context="forkserver")


def test_every_factory_in_one_graph_after_a_join_and_into_a_sink(tiny, tmp_path):
    ids, columns = tiny.columns["participant_id"], tiny.columns
    select = Node(SelectFiles({"image": "{subject}.nii.gz"}, base_directory=str(tiny.folder)), name="select")
    select.iterables = "subject", ids
    join = JoinNode(IdentityInterface(["images"]), joinsource="select", joinfield="images", name="join")
    analyses = {
        "first": init_classification_wf(name="first", labels=columns["group"], ids=ids, **QUICK),
        "second": init_classification_wf(name="second", labels=list(columns["stage"]), folds=3, **QUICK),
        "numbers": init_regression_wf(labels=columns["score"], confounds={"age": columns["age"]}, **QUICK),
        "regions": init_mkl_wf(labels=columns["group"], atlas=tiny.atlas, folds=np.arange(30) % 3, **QUICK),
        "applied": init_prediction_wf(labels=columns["group"], report=False),
    }
    sink = Node(DataSink(base_directory=str(tmp_path / "sunk")), name="sink")
    pipeline = pipeline_in(tmp_path)
    pipeline.connect(select, "image", join, "images")
    pipeline.connect(analyses["first"], "outputnode.results_dir", analyses["applied"], "inputnode.model")
    pipeline.connect(analyses["first"], "outputnode.weight_maps", sink, "maps")
    for name, analysis in analyses.items():
        pipeline.connect(join, "images", analysis, "inputnode.images")
        pipeline.connect(analysis, "outputnode.results_dir", sink, name)
    pipeline.run("MultiProc", plugin_args={"n_procs": 2, "mp_context": "forkserver"})

    found = {name: Results(next((tmp_path / "sunk" / name).iterdir())) for name in analyses}
    np.testing.assert_allclose(
        decisions(found["first"]), decisions(run(tiny.table, tmp_path / "cli")), atol=1e-5
    )
    assert len(found["second"].records("weight")) == 3 and found["numbers"].summary["scores"]["r"] > 0.7
    assert (
        found["regions"].table("regions")["code"][0] == "1"
        and found["regions"].summary["folds"]["count"] == 3
    )
    assert found["applied"].summary["scores"]["accuracy"] == 1 and found["first"].map(
        "p"
    ).min() == pytest.approx(1 / 20)
    assert len(list((tmp_path / "sunk" / "maps").glob("*weight*"))) == 1


def test_a_grabber_under_iterables_and_a_second_run(tiny, tmp_path):
    grab = Node(DataGrabber(outfields=["images"], sort_filelist=True, template="sub-*.nii.gz"), name="grab")
    grab.inputs.base_directory = str(tiny.folder)
    choose = Node(IdentityInterface(["labels"]), name="choose")
    choose.iterables = "labels", [[0, 1] * 15, [1, 0] * 15]
    analysis, pipeline = init_classification_wf(**QUICK), pipeline_in(tmp_path)
    pipeline.connect(
        [
            (grab, analysis, [("images", "inputnode.images")]),
            (choose, analysis, [("labels", "inputnode.labels")]),
        ]
    )
    trained_at = []
    for _ in range(2):
        pipeline.run()
        trained_at.append(
            [path.stat().st_mtime_ns for path in sorted(tmp_path.rglob("train/model/record.pickle"))]
        )
    first, second = (decisions(Results(path.parent)) for path in tmp_path.rglob("results/results.json"))
    np.testing.assert_allclose(first, -second, atol=1e-4)
    assert len(trained_at[0]) == 2 and trained_at[0] == trained_at[1]


def test_settings_are_iterated_over_on_inputnode(tiny, tmp_path):
    workflow = init_classification_wf(table=tiny.table, target="stage", permutations=0, report=False)
    inputnode, pairs = workflow.get_node("inputnode"), [["early", "late"], ["middle", "early"]]
    inputnode.iterables, inputnode.synchronize = [("cost", [None, 1e-4]), ("classes", pairs)], True
    workflow.get_node("model_wf.cross_validate").inputs.folds = 2
    workflow.get_node("model_wf.inputnode").iterables = "seed", [1, 2]
    outputs = run_workflow(workflow, work_dir=tmp_path)
    assert sum("mask_images" in name for name in outputs) == 2
    found = [Results(outputs[name].results_dir).summary for name in outputs if "write_results" in name]
    seen = {(*one["classes"], one["chosen"]["cost"] == 1e-4, one["folds"]["count"]) for one in found}
    assert seen == {("early", "late", False, 2), ("middle", "early", True, 2)}
    assert sorted(one["settings"]["seed"] for one in found) == [1, 1, 2, 2]


def test_a_scikit_learn_estimator_as_the_machine(tiny, tmp_path):
    machine = NuSVC(kernel="precomputed", nu=0.9)
    workflow = init_classification_wf(
        table=tiny.table, target="group", machine=machine, out_dir=tmp_path / "out", **QUICK
    )
    assert run_workflow(workflow, work_dir=tmp_path / "work")["write_results"].scores["auc"] > 0.9
    assert "NuSVC" in Results(tmp_path / "out").summary["settings"]["machine"]


def test_nodes_state_their_cores_and_memory():
    def nodes(**options):
        workflow = init_classification_wf(target="group", **options)
        return {name: workflow.get_node(name) for name in workflow.list_node_names()}

    small, large = nodes(num_threads=3, shards=2), nodes(size=Size(5000, 200_000))
    assert small["kernel_wf.mask_images_2"].n_procs == small["model_wf.train"].inputs.num_threads == 3
    assert large["model_wf.cross_validate"].mem_gb > 2 > small["model_wf.cross_validate"].mem_gb


def test_mistakes_show_when_the_workflow_is_built():
    with pytest.raises(TypeError, match="permutatons"):
        init_classification_wf(permutatons=10)
    with pytest.raises(InputError, match="init_regression_wf"):
        init_classification_wf(machine="krr")
    with pytest.raises(InputError, match="needs `target`"):
        init_regression_wf(table="samples.tsv")


def test_importing_and_building_change_no_global_setting():
    script = """
import copy, logging, os, nipype
def state():
    handlers = {name: (log.level, list(log.handlers)) for name, log in nipype.logging.loggers.items()}
    return copy.deepcopy(nipype.config._sections), dict(os.environ), handlers, list(logging.root.handlers)
before = state()
from nipype_pronto import workflows
for factory in (workflows.init_classification_wf, workflows.init_mkl_wf, workflows.init_prediction_wf):
    factory()
print(state() == before)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True\n"
