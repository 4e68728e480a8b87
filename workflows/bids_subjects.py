"""Decode each subject of a BIDS data set by iterables, and gather their scores with a JoinNode.

The runs are fMRIPrep's, in BIDS_DIR/derivatives. Name subjects by their labels, or none for all.
BIDSDataGrabber needs pybids.

usage: python bids_subjects.py BIDS_DIR OUT [LABEL...]
"""

import sys
from pathlib import Path

from nipype import Function, JoinNode, Node, Workflow
from nipype.interfaces.io import BIDSDataGrabber

from nipype_pronto.workflows import init_classification_wf, run_workflow
from nipype_pronto.workflows.graph import write_graph


def tabulate(scores, subjects, out_file):
    from pathlib import Path

    rows = [f"sub-{name}\t{own['balanced_accuracy']}\n" for name, own in zip(subjects, scores, strict=True)]
    Path(out_file).write_text("participant_id\tbalanced_accuracy\n" + "".join(rows))
    return out_file


if __name__ == "__main__":
    bids, out = (Path(word).absolute() for word in sys.argv[1:3])
    subjects = sys.argv[3:] or sorted(path.name.removeprefix("sub-") for path in bids.glob("sub-*/"))
    queries = {
        "runs": {"suffix": "bold", "desc": "preproc", "space": "MNI152NLin2009cAsym", "extension": ".nii.gz"},
        "events": {"suffix": "events", "extension": ".tsv"},
    }
    grabber = BIDSDataGrabber(["subject"], base_dir=str(bids), index_derivatives=True, output_query=queries)
    grab = Node(grabber, name="grab")
    grab.iterables = "subject", subjects
    decode = init_classification_wf(name="decode", classes=["face", "house"], permutations=200, report=False)
    gather = JoinNode(Function(function=tabulate), joinsource="grab", joinfield="scores", name="gather")
    gather.inputs.subjects, gather.inputs.out_file = subjects, str(out / "scores.tsv")

    pipeline = Workflow("bids_subjects")
    pipeline.connect(grab, "runs", decode, "inputnode.images")
    pipeline.connect(grab, "events", decode, "inputnode.events")
    pipeline.connect(decode, "outputnode.scores", gather, "scores")
    write_graph(pipeline, out / "graph", "orig")

    run_workflow(pipeline, work_dir=out / "work")
    print((out / "scores.tsv").read_text())
