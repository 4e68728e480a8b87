"""The command line. It imports nothing heavy, so that `--help` answers at once."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from nipype_pronto import __version__
from nipype_pronto.settings import (
    FolderSettings,
    GroupSettings,
    LocalSettings,
    ModelSettings,
    Settings,
    TableSettings,
    TaskSettings,
    ValidationSettings,
    flag,
)

GRAPH_STYLES = ("hierarchical", "colored", "flat", "orig", "exec")
DEMO_STUDIES = ("vbm", "lesions", "brain-age", "task")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nipype-pronto",
        description="Predict from brain images with linear-kernel machines, and map which voxels matter.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")

    demo = command("demo", "simulate a small study with a known effect, and analyse it")
    demo.add_argument("out", type=Path, metavar="OUT", help="folder for the study and its results")
    demo.add_argument(
        "--study",
        choices=DEMO_STUDIES,
        default=DEMO_STUDIES[0],
        help="two groups' grey matter (default), stroke lesions, ageing at four sites, or task fMRI",
    )
    demo.add_argument("--no-analysis", action="store_true", help="write only the study")
    demo.add_argument("--no-report", action="store_true", help="do not make report.html")

    table = command("table", "write the table for an fMRIPrep folder, or for SPM first-level folders")
    table.add_argument("folder", type=Path, metavar="DIR", help="fMRIPrep's output, or a folder above SPM's")
    table.add_argument(
        "--out", type=Path, default=Path("table.tsv"), metavar="FILE", help="the table (default: table.tsv)"
    )
    _add_settings(table, FolderSettings)

    _add_run(command("run", "train, cross-validate, and map weights and p-values"))

    predict = command("predict", "apply a saved model to new samples")
    predict.add_argument("results", type=Path, metavar="RESULTS_DIR", help="the folder that `run` wrote")
    predict.add_argument("table", type=Path, metavar="TABLE", help="the new samples; labels are optional")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the predictions")
    reading = predict.add_argument_group("where the new table differs from the training table")
    _add_settings(reading, TableSettings, "target", "image", "join", "where", "groups", "strata", "missing")
    _add_settings(reading, TaskSettings, "events", "tr")
    _add_settings(predict, ValidationSettings, "permutations", "seed")
    predict.add_argument(
        "--nprocs", type=_positive, metavar="N", help="cores to use (default: the allocation's)"
    )
    predict.add_argument("--no-report", action="store_true", help="do not make report.html")

    report = command("report", "make report.html again from saved results")
    report.add_argument("results", type=Path, metavar="DIR", help="a results folder")
    _add_mesh(report)

    compare = command("compare", "compare runs on the same samples and folds, with a paired test")
    compare.add_argument("results", type=Path, nargs="+", metavar="DIR", help="two or more results folders")
    compare.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        default=Path("comparison"),
        help="folder for the table and the figure (default: comparison)",
    )
    return parser


def _add_run(run: argparse.ArgumentParser) -> None:
    run.usage = "%(prog)s TABLE --target COLUMN --out DIR [options]"
    run.add_argument("table", type=Path, metavar="TABLE", help="a row per sample, as text or a workbook")
    run.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the results")
    _add_settings(run.add_argument_group("table"), TableSettings, required="target")

    space = run.add_argument_group("masks and regions")
    space.add_argument(
        "--mask",
        action="append",
        metavar="FILE",
        help="one mask, or one per --image, with none for no mask "
        "(default: every voxel that is finite in all samples and varies)",
    )
    space.add_argument(
        "--mask-threshold", type=float, metavar="T", help="keep a probability map's voxels above T"
    )
    space.add_argument("--atlas", metavar="FILE", help="for a region table; with --mkl, a kernel per region")
    space.add_argument("--atlas-labels", metavar="FILE", help="region names (default: the atlas's own)")
    _add_mesh(space)

    _add_settings(run.add_argument_group("model"), ModelSettings)
    _add_settings(run.add_argument_group("validation"), ValidationSettings)
    _add_settings(run.add_argument_group("regions and spheres alone"), LocalSettings)
    _add_settings(run.add_argument_group("each person, then the group"), GroupSettings)
    _add_settings(run.add_argument_group("fMRI"), TaskSettings)

    running = run.add_argument_group("running")
    running.add_argument(
        "--plugin",
        default="Linear",
        metavar="NAME",
        help="Linear (default; it uses every core), MultiProc, SLURM, SGE, SLURMGraph, SGEGraph, "
        "or any other of Nipype's, such as PBS, LSF or Condor",
    )
    running.add_argument(
        "--plugin-args", type=_json_object, default={}, metavar="JSON", help="for the plugin"
    )
    running.add_argument(
        "--shards", type=_positive, default=1, metavar="N", help="jobs to split each long step into"
    )
    running.add_argument(
        "--nprocs",
        type=_positive,
        metavar="N",
        help="cores to use (default: the allocation's); on a cluster, per job (default: 1)",
    )
    running.add_argument("--mem", type=float, metavar="GB", help="refuse a run that needs more memory")
    running.add_argument(
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="keep the work here for later runs (default: in --out, removed on success)",
    )
    running.add_argument(
        "--write-graph",
        nargs="?",
        const=GRAPH_STYLES[0],
        choices=GRAPH_STYLES,
        metavar="STYLE",
        help=f"draw the workflow into --out: {', '.join(GRAPH_STYLES)}",
    )
    running.add_argument("--no-report", action="store_true", help="do not make report.html")


def _add_mesh(group: Any) -> None:
    group.add_argument(
        "--mesh",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="the surface for clusters and for the report, a file per hemisphere",
    )


def _add_settings(group: Any, record: type[Settings], *only: str, required: str = "") -> None:
    """An option for each setting. One that is not given stays None, and so takes the record's default."""
    for declared in fields(record):
        if only and declared.name not in only:
            continue
        rules, default = declared.metadata, declared.default
        typed = " ".join(default) if isinstance(default, tuple) else default
        shown = "" if typed is None or typed is False or typed == "" else f" (default: {typed})"
        described: dict[str, Any] = {"help": rules["help"] + shown, "required": declared.name == required}
        described |= {key: rules[key] for key in ("metavar", "choices") if key in rules}
        if rules["kind"] is bool:
            described |= {"action": "store_true", "default": None}
        elif rules["kind"] is not object:
            described["type"] = rules["kind"]
        if isinstance(default, tuple):
            # One value each time for --image, so that it can stand before the table.
            described |= (
                {"action": "append"} if declared.name == "image" else {"nargs": "+", "action": "extend"}
            )
        if "bare" in rules:
            described |= {"nargs": "?", "const": rules["bare"]}
        group.add_argument(flag(declared.name), **described)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _json_object(text: str) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError(
            f'{text!r} is not a JSON object, like {{"sbatch_args": "-p short"}}'
        ) from None
