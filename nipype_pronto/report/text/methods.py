"""A methods text that says what a run did, to be pasted into a paper."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import cited_in
from nipype_pronto.report.text.cohorts import cohort_methods
from nipype_pronto.report.text.covariates import covariate_methods
from nipype_pronto.report.text.group_methods import for_each_member, group_methods, members_sentence
from nipype_pronto.report.text.inference import map_methods
from nipype_pronto.report.text.local import local_methods
from nipype_pronto.report.text.model import model_methods
from nipype_pronto.report.text.saved_model import prediction_methods
from nipype_pronto.report.text.study import software_sentence, study_methods
from nipype_pronto.report.text.validation import validation_methods


def methods_paragraphs(results: Results, has_intervals: bool) -> list[str]:
    """Paragraphs on the data, the model, the validation, any rows outside the training, and the maps."""
    summary = results.summary
    paragraphs: list[Iterable[str]]
    if summary["kind"] == "prediction":
        paragraphs = [(software_sentence(summary), *prediction_methods(results, has_intervals))]
    elif summary["kind"] == "group":
        paragraphs = [for_each_member(results, write) for write in _analysis_paragraphs(False)]
        paragraphs[0] = (software_sentence(summary), members_sentence(summary), *paragraphs[0])
        paragraphs.append(group_methods(results))
    else:
        paragraphs = [write(results) for write in _analysis_paragraphs(has_intervals)]
        paragraphs[0] = (software_sentence(summary), *paragraphs[0])
        paragraphs.append(map_methods(results))
    return list(filter(None, map(" ".join, paragraphs)))


def _analysis_paragraphs(has_intervals: bool) -> list[Callable[[Results], Iterable[str]]]:
    """What writes each paragraph on one analysis, apart from that on its maps."""
    return [
        study_methods,
        lambda one: model_methods(one.summary),
        lambda one: (*validation_methods(one, has_intervals), *covariate_methods(one.summary)),
        lambda one: cohort_methods(one.summary),
        lambda one: local_methods(one.summary, {space.kind for space in one.spaces.values()}),
    ]


def write_methods(paragraphs: list[str], folder: Path) -> None:
    """Write `methods.md` and `citations.bib`."""
    references = cited_in(paragraphs)
    blocks = ["# Methods", *map(_markdown, paragraphs), "## References"]
    blocks.append("\n".join(f"- {one.full}" + (one.url and f" <{one.url}>") for one in references.values()))
    (folder / "methods.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    entries = (one.bibtex(key) for key, one in references.items())
    (folder / "citations.bib").write_text("\n".join(entries), encoding="utf-8")


def _markdown(text: str) -> str:
    """Text that no Markdown reader takes for markup, HTML or mathematics."""
    return re.sub(r"[\\`*\[\]<>&$~^|@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
