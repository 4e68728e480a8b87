"""Decode within each participant, with a searchlight, and test the group. The table has a row per fMRI run.

usage: python group.py TABLE OUT
"""

import sys

from nipype_pronto.workflows import init_group_wf, run_workflow

if __name__ == "__main__":
    table, out = sys.argv[1:]
    workflow = init_group_wf(
        by="participant_id", table=table, events="events", target="trial_type", searchlight=6, out_dir=out
    )
    group = run_workflow(workflow, plugin="MultiProc")["write_group_results"]
    print(group.scores, group.score_pvalues)
