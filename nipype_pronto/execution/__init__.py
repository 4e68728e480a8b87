"""Running a workflow in this process, in worker processes, or as jobs of a scheduler.

`workflows.runner.run_workflow` is the entry point. Nothing here knows the steps of an analysis.

plugins
    The Nipype plugins, which decide when each node runs and stop at the first failure.
jobs
    One node that runs in another process, and the file through which it reports back.
workers
    Runs jobs as processes on this machine.
cluster
    Runs jobs through a scheduler, from submission to cancellation.
schedulers
    The commands of SLURM and Grid Engine.
failures
    Turns the traceback of a failed node into the error that a user sees.
nipype_internals
    Every use of Nipype's engine modules and private attributes, here and in `workflows`.
"""
