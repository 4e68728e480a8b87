"""Running one node, and every use of Nipype's internals by the runner."""

import glob
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import networkx as nx
from nipype import MapNode, Node, Workflow
from nipype.interfaces.base import isdefined
from nipype.pipeline.engine import nodes as nipype_nodes
from nipype.pipeline.engine.utils import load_resultfile

from nipype_pronto.execution.failures import node_error, traceback_of
from nipype_pronto.interfaces.base import InputSpec, leaves
from nipype_pronto.io.folders import check_outside

EXECUTION_SETTINGS = {
    "create_report": "false",
    # Every output stays readable after the run.
    "remove_unnecessary_outputs": "false",
    "keep_inputs": "true",
    # A MapNode then raises the error of its item unchanged.
    "stop_on_first_crash": "true",
}

logger = logging.getLogger("nipype.workflow")


class _QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, leave the telling to the node that fails."""


@contextmanager
def nipype_contained(log: Path) -> Iterator[None]:
    """Keep Nipype off the network and the terminal, and put everything back afterwards."""
    root = logging.getLogger("nipype")
    handler = _QuietFileHandler(log, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    with ExitStack() as undo:
        undo.callback(handler.close)
        for owner, name, value in [
            (root, "handlers", [handler]),
            (root, "propagate", False),
            (nipype_nodes, "glob", _glob_in_folder),
        ]:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if "NIPYPE_NO_ET" not in os.environ:
            os.environ["NIPYPE_NO_ET"] = "1"
            undo.callback(os.environ.pop, "NIPYPE_NO_ET", None)
        yield


def _glob_in_folder(pattern: str) -> list[str]:
    """Nipype takes a node's folder for a pattern, and so finds no cache under `study [2]`."""
    path = Path(pattern)
    return [str(path.parent / name) for name in glob.glob(path.name, root_dir=path.parent)]  # noqa: PTH207


def flat_graph(workflow: Workflow) -> nx.DiGraph:
    """A copy of the graph in which nested workflows are replaced by their nodes."""
    return workflow._create_flat_graph()


def node_name(node: Node) -> str:
    """The node's place below the outermost workflow, such as `model_wf.train`, with any iterable's value."""
    path = ".".join(node.fullname.split(".")[1:])
    return path + "".join(f"[{value.lstrip('_')}]" for value in node.parameterization or [])


def result_file(node: Node) -> Path:
    """Where Nipype keeps the node's outputs."""
    return Path(node.output_dir()) / f"result_{node.name}.pklz"


def limit_cores(node: Node, nprocs: int | None) -> None:
    """Give a node that asks for more cores than there are as many as there are."""
    if nprocs and node.n_procs > nprocs:
        node.n_procs = nprocs


def check_inputs_outside(graph: nx.DiGraph) -> None:
    """Refuse files that were given to our Interfaces from a folder that Nipype empties for a node."""
    files = [
        str(path)
        for node in graph
        if isinstance(node.interface.inputs, InputSpec)
        for name in node.interface.inputs.trait_names(files=True)
        for path in leaves(getattr(node.inputs, name))
        if isdefined(path)
    ]
    check_outside([Path(node.output_dir()) for node in graph], files)


def is_up_to_date(node: Node) -> bool:
    """Whether the node's folder holds a sound result for its present inputs."""
    discard_damaged_results(node)
    forced = node.interface.always_run if node.overwrite is None else node.overwrite
    return not forced and all(node.is_cached())


def discard_damaged_results(node: Node) -> None:
    """Make the node run again if its result is cut short or names files that are gone."""
    result = result_file(node)
    items = list(result.parent.glob("mapflow/*/result_*.pklz")) if isinstance(node, MapNode) else []
    for path in filter(Path.exists, [*items, result]):
        try:
            load_resultfile(path)
        except Exception:
            path.unlink()
            result.unlink(missing_ok=True)


@contextmanager
def blaming(name: str, log: Path) -> Iterator[None]:
    """Log what goes wrong in the block, and raise it as the failure of the named node."""
    try:
        yield
    except Exception as error:
        logger.exception("Node %s failed.", name)
        raise node_error(name, traceback_of(error), log) from None
