"""The smaller workflows that the ready-made ones are built from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nipype import IdentityInterface, Merge, Node, Workflow

from nipype_pronto.analysis.local import with_default_machine
from nipype_pronto.analysis.sizing import Size, check_shards
from nipype_pronto.core.machines import build_machine
from nipype_pronto.interfaces import (
    ComputeKernel,
    CrossValidate,
    MapPValues,
    MapSearchlight,
    MaskImages,
    RecoverWeights,
    ScoreRegions,
    TrainModel,
)
from nipype_pronto.interfaces.base import Interface, ShardedInterface
from nipype_pronto.interfaces.wording import errors_in_trait_names
from nipype_pronto.settings import LocalSettings, ModelSettings, ValidationSettings, names, pick
from nipype_pronto.workflows.nodes import StepNode

MOST_CANDIDATES = 9
FITTING = names(ModelSettings) + names(ValidationSettings)
"""The settings of the second half of an analysis."""


@dataclass(frozen=True)
class Resources:
    """How the work is split into jobs, and the cores and memory that each asks for.

    Parameters
    ----------
    shards : int
        The number of jobs that each long step is split into. Above 1, a further job gathers their work.
    num_threads : int, optional
        Threads per job. The default is the allocation's cores, or 1 under MultiProc.
    size : Size
        The size of the study, from which each node's memory is estimated. The default is 500 samples by
        300,000 features.

    Examples
    --------
    >>> resources = Resources(shards=8, num_threads=4, size=Size(5000, 200_000))
    >>> kernel_wf = init_kernel_wf(resources=resources)
    """

    shards: int = 1
    num_threads: int | None = None
    size: Size = Size()  # noqa: RUF009 - it is frozen

    def __post_init__(self) -> None:
        check_shards(self.shards)

    def memory_gb(self, options: Mapping[str, Any]) -> dict[str, float]:
        """Estimate the peak memory of each kind of step.

        Parameters
        ----------
        options : mapping
            The settings of the analysis, of which `permutations`, `repeats`, `tune` and `tests` matter.

        Returns
        -------
        dict
            Gigabytes for `read`, `mask`, `kernel`, `fit`, `maps` and `report`.
        """
        candidates = MOST_CANDIDATES if options.get("tune") else 0
        validation, tfce = pick(ValidationSettings, options), "tfce" in (options.get("tests") or ())
        threads = self.num_threads or 1
        return self.size.memory_gb(threads, validation.permutations, candidates, tfce, validation.repeats)

    def node(self, kind: type[Interface], name: str, step: str, options: Mapping[str, Any]) -> Node:
        """Make a node that states its cores and memory.

        Parameters
        ----------
        kind : type
            The class of its Interface.
        name : str
            The node's name.
        step : str
            Its kind of step, a key of `memory_gb`.
        options : mapping
            Values for its inputs. Those that are None, or that the Interface lacks, are left out.

        Returns
        -------
        nipype.Node
            The node, not yet connected.
        """
        inputs = {key: options[key] for key in inputs_of(kind, options) if options[key] is not None}
        memory = self.memory_gb(options)[step]
        return StepNode(kind(**inputs), name=name, n_procs=self.num_threads, mem_gb=memory)


def inputs_of(kind: type[Interface], candidates: Iterable[str]) -> list[str]:
    """Those of some names that are inputs of the Interface."""
    inputs = kind.input_spec.class_trait_names()
    return [name for name in candidates if name in inputs]


def check_options(options: Mapping[str, Any], known: Sequence[str]) -> None:
    """Refuse a misspelt keyword, which would otherwise leave a default in place."""
    if unknown := sorted(options.keys() - set(known)):
        raise TypeError(
            f"Unknown option {', '.join(unknown)}. The options are: {', '.join(dict.fromkeys(known))}."
        )


def boundary(name: str, fields: Sequence[str], presets: Mapping[str, Any] | None = None) -> Node:
    """An `inputnode` or `outputnode`."""
    node = StepNode(IdentityInterface(fields=list(dict.fromkeys(fields)), mandatory_inputs=False), name=name)
    node.inputs.trait_set(**{key: value for key, value in (presets or {}).items() if value is not None})
    return node


def same(*fields: str) -> list[tuple[str, str]]:
    """Connections between fields of the same name."""
    return [(field, field) for field in dict.fromkeys(fields)]


def _add_step(
    workflow: Workflow,
    kind: type[ShardedInterface],
    name: str,
    step: str,
    feeds: Sequence[tuple[Node, list[tuple[str, str]]]],
    resources: Resources,
    options: Mapping[str, Any],
) -> Node:
    """Add one node, or a node per shard and one that gathers them. Return the node with the outputs.

    Shards are nodes of their own, because Nipype's own graph plugins run a MapNode as one job.
    """
    whole = resources.node(kind, name, step, options)
    nodes = [whole]
    if (count := resources.shards) > 1:
        parts = Node(Merge(count), name=f"{name}_parts", run_without_submitting=True)
        for index in range(count):
            nodes.append(resources.node(kind, f"{name}_{index + 1}", step, options))
            nodes[-1].inputs.shard = index, count
            workflow.connect(nodes[-1], "part", parts, f"in{index + 1}")
        workflow.connect(parts, "out", whole, "parts")
    workflow.connect([(source, node, fields) for source, fields in feeds for node in nodes])
    return whole


def local_steps(options: Mapping[str, Any]) -> dict[str, type[ShardedInterface]]:
    """The name and the Interface of each step that `per_region` and `searchlight` ask for."""
    wanted, steps = pick(LocalSettings, options), dict[str, type[ShardedInterface]]()
    steps |= {"score_regions": ScoreRegions} if wanted.per_region else {}
    return steps | ({"map_searchlight": MapSearchlight} if wanted.searchlight else {})


def init_kernel_wf(
    *,
    name: str = "kernel_wf",
    resources: Resources = Resources(),
    by_region: bool = False,
    mask_threshold: float | None = None,
) -> Workflow:
    """Build the first half of an analysis: mask the images, and compute their linear kernel.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    resources : Resources
        The shards, cores and memory of its nodes.
    by_region : bool
        Whether to compute a kernel for each region of the atlas, as multiple kernel learning needs.
    mask_threshold : float, optional
        The threshold that makes a mask of a probability map.

    Returns
    -------
    nipype.Workflow
        `inputnode` takes `sources` (from `ReadTable` or `CollectSamples`) and, optionally, `mask`, `atlas`
        and `atlas_labels`. `outputnode` has `store` and `kernel`, and the ordinary files `mask_file`,
        `kernel_file`, `kernel_files` and `ids_file`.
    """
    workflow = Workflow(name)
    inputnode = boundary("inputnode", ["sources", "mask", "atlas", "atlas_labels"])
    of_mask, of_kernel = ["store", "mask_file"], ["kernel", "kernel_file", "kernel_files", "ids_file"]
    outputnode = boundary("outputnode", of_mask + of_kernel)
    options = {"by_region": by_region, "mask_threshold": mask_threshold}
    feeds = [(inputnode, same("sources", "mask"))]
    mask = _add_step(workflow, MaskImages, "mask_images", "mask", feeds, resources, options)
    feeds = [(mask, same("store")), (inputnode, same("atlas", "atlas_labels"))]
    kernel = _add_step(workflow, ComputeKernel, "compute_kernel", "kernel", feeds, resources, options)
    workflow.connect([(mask, outputnode, same(*of_mask)), (kernel, outputnode, same(*of_kernel))])
    return workflow


def init_model_wf(*, name: str = "model_wf", resources: Resources = Resources(), **options: Any) -> Workflow:
    """Build the second half of an analysis: train, cross-validate, and map weights and p-values.

    Parameters
    ----------
    name : str
        The workflow's name, unique within its parent.
    resources : Resources
        The shards, cores and memory of its nodes.
    **options
        Settings of the model and of its validation, such as `machine`, `cost`, `folds` and `permutations`.

    Returns
    -------
    nipype.Workflow
        `inputnode` takes `samples` (from `ReadTable` or `CollectSamples`), `mesh`, each of the settings, and
        either `kernel` or a `kernel_file` from elsewhere with its `store`. `outputnode` has `model`,
        `validation`, `weights` and `pvalues`, which `WriteResults` takes, and `dual_file`. With
        `per_region` or `searchlight` it also has `region_scores` or `sphere_scores`.

    Examples
    --------
    Two models that can share one kernel:

    >>> default = init_model_wf(name="default")
    >>> tuned = init_model_wf(name="tuned", tune=True)
    """
    check_options(options, FITTING + names(LocalSettings))
    with errors_in_trait_names():
        options = with_default_machine(options)
        build_machine(pick(ModelSettings, options))
        pick(ValidationSettings, options)
        local = local_steps(options)
    workflow, data = Workflow(name), ["samples", "kernel", "kernel_file", "store", "mesh"]
    data += ["searchlight"] * ("map_searchlight" in local)
    inputnode = boundary("inputnode", data + FITTING, {key: options.get(key) for key in data + FITTING})
    products = [kind.product for kind in local.values()]
    outputnode = boundary("outputnode", ["model", "validation", "weights", "pvalues", "dual_file", *products])

    def add(
        kind: type[ShardedInterface], name: str, step: str, *feeds: tuple[Node, list[tuple[str, str]]]
    ) -> Node:
        own = inputnode, same(*inputs_of(kind, data + FITTING))
        node = _add_step(workflow, kind, name, step, [own, *feeds], resources, options)
        workflow.connect(node, kind.product, outputnode, kind.product)
        return node

    train = add(TrainModel, "train", "fit")
    model = train, same("model")
    validate = add(CrossValidate, "cross_validate", "fit", model)
    add(RecoverWeights, "recover_weights", "maps", model, (validate, same("validation")))
    add(MapPValues, "map_pvalues", "fit" if options.get("min_p") else "maps", model)
    for step, kind in local.items():
        add(kind, step, "fit" if kind is ScoreRegions else "maps", model, (validate, same("validation")))
    workflow.connect(train, "dual_file", outputnode, "dual_file")
    return workflow
