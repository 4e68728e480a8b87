"""`nipype-pronto demo`."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nipype_pronto.cli import run, table
from nipype_pronto.cli.kept import announcing_kept
from nipype_pronto.cli.parser import build_parser
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.documents import read_document
from nipype_pronto.io.results.publish import COMPLETE_MARK
from nipype_pronto.io.simulation import ageing, lesions, morphometry, task


@dataclass(frozen=True)
class Demo:
    """A simulated study, and the analysis that its guide in the manual starts with."""

    simulate: Callable[[Path], Path]
    truth: str
    commands: tuple[str, ...]
    """A word that starts with ./ is a path in the study's folder. The last command lacks its --out."""

    def words(self, study: Path) -> list[list[str]]:
        """Each command's words, for a study in that folder."""
        return [
            [str(study / word) if word.startswith("./") else word for word in command.split()]
            for command in self.commands
        ]


DEMOS = {
    "vbm": Demo(
        morphometry.simulate_study,
        f"Simulated patients have less grey matter around MNI {morphometry.EFFECT_CENTRE_MM} mm.",
        ("run ./samples.tsv --target group --mask ./mask.nii.gz --min-p 1e-5",),
    ),
    "lesions": Demo(
        lesions.simulate_lesion_study,
        f"Simulated strokes impair naming by their size, and by damage around "
        f"MNI {lesions.EFFECT_CENTRE_MM} mm.",
        ("run ./samples.tsv --target naming --machine krr --confounds lesion_volume",),
    ),
    "brain-age": Demo(
        ageing.simulate_ageing_study,
        f"Simulated patients at {len(ageing.SITES)} sites have brains {ageing.EXTRA_YEARS} years older than "
        "those of controls.",
        (
            "run ./samples.tsv --target age --machine krr --mask ./mask.nii.gz "
            "--train-on group=control --harmonise site",
        ),
    ),
    "task": Demo(
        task.simulate_task_study,
        f"In each simulated person, faces and houses differ in the right {task.EFFECT_REGION} region.",
        (
            "table ./derivatives/fmriprep --out ./runs.tsv",
            "run ./runs.tsv --events events --target trial_type --mask ./runs_mask.nii.gz "
            "--run-confounds trans_z --average block --by participant_id --searchlight 9 "
            "--per-region --atlas ./atlas.nii.gz --permutations 200",
        ),
    ),
}


def main(arguments: Namespace) -> None:
    demo, study, results = DEMOS[arguments.study], arguments.out / "study", arguments.out / "results"
    steps = demo.words(study)
    steps[-1] += ["--out", str(results), *["--no-report"] * arguments.no_report]
    commands = [shlex.join(["nipype-pronto", *words]) for words in steps]
    if not arguments.no_analysis:
        _spare_other_results(results, commands[-1])
    with announcing_kept(study):
        demo.simulate(study)
    if arguments.no_analysis:
        print(f"{demo.truth} To analyse the study:", *commands, sep="\n")
        return
    print(f"{demo.truth} Running:", *commands, "", sep="\n")
    for words, command in zip(steps, commands, strict=True):
        parsed = build_parser().parse_args(words, Namespace(command_line=command))
        {"table": table, "run": run}[parsed.command].main(parsed)


def _spare_other_results(results: Path, command: str) -> None:
    if (results / COMPLETE_MARK).exists():
        earlier = read_document(results / COMPLETE_MARK).get("command") or ""
        if _without_folders(earlier) != _without_folders(command):
            raise InputError(
                f"{results} holds results that are not the demo's for this study, and it would replace them. "
                "Give the demo another folder."
            )


def _without_folders(command: str) -> list[str]:
    """The words that are the same for every demo of one study, wherever it ran."""
    return [Path(word).name for word in shlex.split(command) if word != "--no-report"]
