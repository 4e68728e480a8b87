"""Run any Nipype workflow, on this machine or on a cluster, and stop at the first failure."""

import shlex
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nipype import Node, Workflow

from nipype_pronto.core.parallel import allocated_cores
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.execution.cluster import Cluster, cancel_jobs
from nipype_pronto.execution.jobs import Watcher
from nipype_pronto.execution.nipype_internals import EXECUTION_SETTINGS, nipype_contained, node_name
from nipype_pronto.execution.plugins import JobPlugin, SerialPlugin
from nipype_pronto.execution.schedulers import SCHEDULERS
from nipype_pronto.execution.workers import Workers
from nipype_pronto.io.folders import owning

PLUGINS = ("Linear", "MultiProc", "SLURM", "SGE", "SLURMGraph", "SGEGraph")
LOG_NAME = "nipype.log"
JOBS_NAME = "nipype.jobs"
LOCK_NAME = ".lock"


class NodeOutputs(Mapping[str, Any]):
    """Each node's Nipype outputs, read from the work folder when asked for.

    A key is the node's place below the outermost workflow, such as `model_wf.train`. Its last parts
    are enough where only one node has them.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = {node_name(node): node for node in nodes}

    def __getitem__(self, name: str) -> Any:
        matches = [name] if name in self._nodes else [key for key in self if key.endswith(f".{name}")]
        if len(matches) != 1:
            raise KeyError(f"{name!r} does not name one node of: {', '.join(matches or self)}")
        return self._nodes[matches[0]].result.outputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)


def run_workflow(
    workflow: Workflow,
    *,
    plugin: str = "Linear",
    plugin_args: Mapping[str, Any] | None = None,
    nprocs: int | None = None,
    mem_gb: float | None = None,
    work_dir: str | Path | None = None,
    watcher: Watcher | None = None,
) -> NodeOutputs:
    """Run a workflow to its end, reusing the finished nodes in its work folder.

    Parameters
    ----------
    workflow : nipype.Workflow
        Any workflow. Its `base_dir` and `config` are the same afterwards.
    plugin : {"Linear", "MultiProc", "SLURM", "SGE", "SLURMGraph", "SGEGraph"}
        Where the nodes run. The call waits for the end under every plugin.
    plugin_args : mapping, optional
        `n_procs` and `memory_gb` for MultiProc. For a scheduler, see [clusters](clusters.md).
    nprocs : int, optional
        The cores to use on this machine, by default those of the allocation. On a cluster, the most per job.
    mem_gb : float, optional
        The memory that MultiProc's nodes share. The default is 90% of what the allocation has.
    work_dir : str or Path, optional
        The work folder. The default is the workflow's `base_dir`, or else a new temporary folder.
    watcher : callable, optional
        Called a few times a second with a mapping of each queued or running node's name to its folder.

    Returns
    -------
    mapping
        Each node's outputs, by a name such as `model_wf.train`, or just `train` if that is unique.
        Nipype does not run identity nodes, so `inputnode` and `outputnode` are absent.

    Raises
    ------
    ProntoError
        At the first failure, after the other jobs have been cancelled.
    KeyboardInterrupt
        On Ctrl-C, SIGTERM or a closed terminal, likewise.

    Examples
    --------
    >>> workflow = init_classification_wf(table="samples.tsv", target="group", out_dir="results")
    >>> outputs = run_workflow(workflow, plugin="MultiProc", work_dir="work")
    >>> scores = outputs["write_results"].scores
    """
    options = dict(plugin_args or {})
    check_plugin(plugin, options)
    folder = Path(work_dir or workflow.base_dir or tempfile.mkdtemp(prefix="nipype_pronto_")).resolve()
    log = folder / LOG_NAME
    job_folder = folder / JOBS_NAME / f"pronto-{uuid.uuid4().hex[:8]}"
    if plugin == "Linear":
        engine = SerialPlugin(nprocs or allocated_cores(), log, watcher)
    elif plugin == "MultiProc":
        nprocs = options.get("n_procs") or nprocs or allocated_cores()
        workers = Workers(nprocs, options.get("memory_gb") or mem_gb)
        engine = JobPlugin(workers, job_folder, nprocs, log, watcher)
    else:
        cluster = Cluster(plugin.removesuffix("Graph"), options, job_folder, plugin.endswith("Graph"))
        engine = JobPlugin(cluster, job_folder, nprocs, log, watcher)
    with owning(folder, LOCK_NAME), nipype_contained(log), _configured(workflow, folder), _interruptible():
        for earlier in folder.glob(f"{JOBS_NAME}/pronto-*"):
            cancel_jobs(earlier)
        return NodeOutputs(workflow.run(engine))


def check_plugin(plugin: str, plugin_args: Mapping[str, Any]) -> None:
    """Refuse a plugin that cannot run on this machine, and arguments that it would not obey."""
    if plugin not in PLUGINS:
        raise InputError(f"There is no plugin {plugin!r}. Choose from {', '.join(PLUGINS)}.")
    scheduler = SCHEDULERS.get(plugin.removesuffix("Graph"))
    known = list(scheduler.defaults) if scheduler else {"MultiProc": ["n_procs", "memory_gb"]}.get(plugin, [])
    problems = []
    for key, value in plugin_args.items():
        if key not in known:
            problems.append(
                f"The plugin {plugin} has no argument {key!r}. It takes {', '.join(known) or 'none'}."
            )
        elif expected := _unmet_expectation(key, value):
            problems.append(f"The plugin argument {key} is {value!r}. It must be {expected}.")
    if scheduler and not shutil.which(scheduler.submit_command):
        problems.append(
            f"The plugin {plugin} needs the command {scheduler.submit_command}, which is not on the PATH. "
            "Run on a machine that can submit jobs, or use the plugin MultiProc."
        )
    raise_problems(problems)


def _unmet_expectation(key: str, value: Any) -> str | None:
    """What the plugin argument should have been, or None if it is valid."""
    if key in ("max_jobs", "n_procs"):
        return None if isinstance(value, int) and value > 0 else "a whole number above 0"
    if key == "memory_gb":
        return None if isinstance(value, int | float) and value > 0 else "a number above 0"
    if key == "memory_per_slot":
        return None if isinstance(value, bool) else "true or false"
    if not isinstance(value, str):
        return "text"
    try:
        shlex.split(value if key.endswith("_args") else "")
    except ValueError:
        return "text whose quotes are closed"
    return None


@contextmanager
def _configured(workflow: Workflow, folder: Path) -> Iterator[None]:
    """Give the workflow the runner's folder and settings until the block ends."""
    base_dir, config = workflow.base_dir, workflow.config
    execution = {**config.get("execution", {}), **EXECUTION_SETTINGS, "crashdump_dir": str(folder)}
    workflow.base_dir, workflow.config = str(folder), {**config, "execution": execution}
    try:
        yield
    finally:
        workflow.base_dir, workflow.config = base_dir, config


@contextmanager
def _interruptible() -> Iterator[None]:
    """Treat a request to end, or a closed terminal, like Ctrl-C, so that jobs are cancelled."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.SIG_DFL:
                    undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
