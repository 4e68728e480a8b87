"""`nipype-pronto run`."""

import shutil
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from nipype_pronto.analysis.duration import warn_of_long_run
from nipype_pronto.analysis.members import check_members, list_members
from nipype_pronto.analysis.sizing import Size, available_memory_gb, check_disk
from nipype_pronto.analysis.study import check_study
from nipype_pronto.cli.kept import announcing_kept
from nipype_pronto.cli.progress import progress_display
from nipype_pronto.cli.summary import summarise
from nipype_pronto.core.parallel import allocated_cores
from nipype_pronto.errors import InputError, ProntoError
from nipype_pronto.execution.choice import LOCAL_PLUGINS, check_plugin
from nipype_pronto.execution.jobs import GRACE_SECONDS, wait_for
from nipype_pronto.interfaces.base import leaves
from nipype_pronto.io.folders import check_outside, file_version
from nipype_pronto.io.results.publish import COMPLETE_MARK, check_destination, check_inputs_stay, publishing
from nipype_pronto.io.store.stamps import files_read, sample_files
from nipype_pronto.io.study.reading import Study
from nipype_pronto.settings import (
    GroupSettings,
    LocalSettings,
    ModelSettings,
    TableSettings,
    TaskSettings,
    ValidationSettings,
    names,
)
from nipype_pronto.workflows import Resources, init_analysis_wf, run_workflow
from nipype_pronto.workflows.runner import JOBS_NAME, LOCK_NAME, LOG_NAME

DEFAULT_WORK = ".nipype_pronto/work"
NAME = "analysis"
FILES = ("table", "join", "mask", "atlas", "atlas_labels", "mesh")
SETTINGS = (TableSettings, TaskSettings, ModelSettings, ValidationSettings, LocalSettings, GroupSettings)


def main(arguments: Namespace) -> None:
    keys = [*FILES, "mask_threshold", *(name for record in SETTINGS for name in names(record))]
    options = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    work_dir = arguments.work_dir or arguments.out / DEFAULT_WORK
    arguments.plugin = check_plugin(arguments.plugin, arguments.plugin_args, work_dir)
    studies, size = _check_studies(options)
    inputs = [str(path) for name in FILES for path in leaves(options.get(name, []))]
    inputs += [path for study in studies for path in sample_files(study.modalities)]
    resources = Resources(arguments.shards, _threads(arguments, len(studies)), size)
    _check_memory(arguments, resources, options)
    check_destination(arguments.out)
    check_inputs_stay(arguments.out, inputs)
    if not work_dir.exists():  # A resumed run already holds part of its disk.
        check_disk(resources.size, work_dir, share=len(studies))

    workflow = init_analysis_wf(
        name=NAME,
        out_dir=arguments.out,
        report=not arguments.no_report,
        command=arguments.command_line,
        **vars(resources),
        **options,
    )
    # Nipype empties the folders of the steps. Of the default work folder, all that runs write is removed.
    steps = {name.partition(".")[0] for name in workflow.list_node_names()} if arguments.work_dir else {""}
    work_files = [*(work_dir / NAME / step for step in steps), work_dir / JOBS_NAME]
    check_outside(work_files, (file for path in inputs for file in files_read(path)))
    if arguments.write_graph:
        from nipype_pronto.workflows.graph import write_graph

        folder = arguments.out / "graph"
        with announcing_kept(folder), publishing(folder, "graph") as staging:
            files = write_graph(workflow, staging, arguments.write_graph)
        if len(files) == 1:
            print(f"Wrote {folder / files[0].name}. Install Graphviz to get a picture too.", file=sys.stderr)
    largest = max((study.samples for study in studies), key=len)
    if warning := warn_of_long_run(largest, size, options, _cores(arguments, len(studies)), len(studies)):
        print(warning, file=sys.stderr)
    del studies, largest  # They hold the features of a table.
    earlier = file_version(arguments.out / COMPLETE_MARK)
    with announcing_kept(arguments.out), progress_display() as watcher:
        run_workflow(
            workflow,
            plugin=arguments.plugin,
            plugin_args=arguments.plugin_args,
            nprocs=arguments.nprocs,
            mem_gb=arguments.mem,
            work_dir=work_dir,
            watcher=watcher,
        )
        _await_results(arguments.out, earlier)
    if not arguments.work_dir:
        _remove_work(work_dir, work_files)
    print(summarise(arguments.out))


def _check_studies(options: dict[str, Any]) -> tuple[list[Study], Size]:
    """The study, or with --by each member's, and the largest size."""
    if "by" in options:
        return check_members(list_members(options["by"], options), options)
    study, size = check_study(options)
    return [study], size


def _await_results(out_dir: Path, earlier: object) -> None:
    """Wait until this machine sees the results that a job wrote, and not those of an earlier run."""
    if not wait_for(lambda: file_version(out_dir / COMPLETE_MARK) not in (None, earlier), GRACE_SECONDS):
        raise ProntoError(
            f"The steps have finished, but no new results have appeared in {out_dir}. "
            "Choose an --out that this machine shares with those that run the jobs."
        )


def _remove_work(work_dir: Path, folders: list[Path]) -> None:
    """Remove what runs write in the work folder, and the folder too unless it holds something else."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        for name in (LOG_NAME, LOCK_NAME):
            (work_dir / name).unlink(missing_ok=True)
        work_dir.rmdir()


def _cores(arguments: Namespace, n_analyses: int) -> int:
    """The most that work at once."""
    if arguments.plugin in LOCAL_PLUGINS:
        return arguments.nprocs or allocated_cores()
    return _threads(arguments, n_analyses) * arguments.shards * n_analyses


def _threads(arguments: Namespace, n_analyses: int) -> int:
    if arguments.plugin not in LOCAL_PLUGINS:
        return arguments.nprocs or 1
    cores = _cores(arguments, n_analyses)
    return cores if arguments.plugin == "Linear" else max(1, cores // (arguments.shards * n_analyses))


def _check_memory(arguments: Namespace, resources: Resources, options: dict[str, Any]) -> None:
    memory = arguments.mem or (available_memory_gb() if arguments.plugin in LOCAL_PLUGINS else float("inf"))
    needs = resources.memory_gb(options)
    needed = max(need for step, need in needs.items() if step != "report" or not arguments.no_report)
    if needed > memory:
        raise InputError(
            f"{resources.size} need about {needed:.1f} GB of memory, and {memory:.1f} GB are allowed. "
            "Use fewer --nprocs or --permutations, give a --mask, or raise --mem."
        )
