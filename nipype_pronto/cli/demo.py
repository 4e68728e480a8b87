"""`nipype-pronto demo`."""

import shlex
from argparse import Namespace
from pathlib import Path

from nipype_pronto.cli import run
from nipype_pronto.cli.kept import announcing_kept
from nipype_pronto.cli.parser import build_parser
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.documents import read_document
from nipype_pronto.io.results.publish import COMPLETE_MARK
from nipype_pronto.io.simulation.morphometry import EFFECT_CENTRE_MM, simulate_study


def main(arguments: Namespace) -> None:
    study, results = arguments.out / "study", arguments.out / "results"
    words = ["run", str(study / "samples.tsv"), "--target", "group", "--mask", str(study / "mask.nii.gz")]
    words += ["--min-p", "1e-5", "--out", str(results), *["--no-report"] * arguments.no_report]
    command = shlex.join(["nipype-pronto", *words])
    if (results / COMPLETE_MARK).exists():
        earlier = read_document(results / COMPLETE_MARK).get("command") or ""
        if _without_folders(earlier) != _without_folders(command):
            raise InputError(
                f"{results} holds results that are not the demo's, and it would replace them. "
                "Give the demo another folder."
            )
    with announcing_kept(study):
        simulate_study(study)
    print(f"Simulated patients have less grey matter around MNI {EFFECT_CENTRE_MM} mm. Running:\n{command}\n")
    run.main(build_parser().parse_args(words, Namespace(command_line=command)))


def _without_folders(command: str) -> list[str]:
    """The words that are the same for every demo, wherever it ran."""
    return [Path(word).name for word in shlex.split(command) if word != "--no-report"]
