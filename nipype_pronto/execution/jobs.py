"""One node, run in another process, and how that process reports back."""

import pickle
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nipype import Node

from nipype_pronto.core.parallel import limit_threads
from nipype_pronto.execution.nipype_internals import logger, nipype_contained, run_node, traceback_of
from nipype_pronto.io.folders import write_whole

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
POLL_SECONDS = 0.2

Watcher = Callable[[Mapping[str, Path]], None]
"""Called at each poll with the name and folder of each node that is queued or running."""


@dataclass(eq=False)
class Job:
    """A node to run. Its files are new in each run, so no earlier outcome is taken for its own."""

    name: str
    node: Node
    log: Path
    # The outcome files of unfinished jobs that feed this one.
    after: list[Path] = field(default_factory=list)

    @property
    def outcome(self) -> Path:
        """Written when the node has ended: empty after a success, and the traceback after a failure."""
        return self.log.with_suffix(".outcome")

    @property
    def grace_seconds(self) -> float:
        """How long a file written on another machine may take to appear."""
        return float(self.node.config["execution"]["job_finished_timeout"])

    @property
    def environment(self) -> dict[str, str]:
        """Variables that limit libraries to the job's threads, and turn off Nipype's online version check."""
        return {"NIPYPE_NO_ET": "1"} | dict.fromkeys(THREAD_VARIABLES, str(self.node.n_procs))


def read_outcome(path: Path) -> str | None:
    """The text of an outcome file, or None while there is none."""
    return path.read_text(encoding="utf-8") if path.exists() else None


def run_job(job: Job) -> None:
    """Run the node in this process and write its outcome."""
    traceback = ""
    with nipype_contained(job.log), limit_threads(job.node.n_procs):
        try:
            run_node(job.node)
        except Exception as error:
            logger.exception("Node %s failed.", job.name)
            traceback = traceback_of(error)
    write_whole(job.outcome, traceback.encode(errors="backslashreplace").decode())


def run_saved_job(path: str) -> None:
    """What a cluster job calls. Its exit status tells the scheduler whether the node succeeded."""
    job: Job = pickle.loads(Path(path).read_bytes())
    deadline = time.monotonic() + job.grace_seconds
    while not all(map(Path.exists, job.after)) and time.monotonic() < deadline:
        time.sleep(0.1)
    # The scheduler releases a job however the jobs before it ended, and their folders may hold old results.
    if any(read_outcome(outcome) != "" for outcome in job.after):
        sys.exit("Not run, because a job that feeds this one did not finish.")
    run_job(job)
    sys.exit(1 if read_outcome(job.outcome) else 0)
