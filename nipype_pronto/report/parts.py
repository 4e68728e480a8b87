"""What each kind of page shows. The template of a kind is `templates/KIND.html`."""

from collections.abc import Callable
from typing import Any

from nipype_pronto.core.validation.scores import tested_score
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.report.figures.files import FigureWriter
from nipype_pronto.report.figures.gaps import gap_figures
from nipype_pronto.report.figures.performance import performance_figures
from nipype_pronto.report.figures.predictions import cohort_figures
from nipype_pronto.report.figures.quality import kernel_figures, near_duplicates
from nipype_pronto.report.figures.surfaces import keep_meshes, kept_meshes
from nipype_pronto.report.group import member_figures, region_score_section
from nipype_pronto.report.predictions import prediction_table, read_intervals, read_predictions
from nipype_pronto.report.regions import region_sections
from nipype_pronto.report.sections import modality_sections
from nipype_pronto.report.text.adaptive import member_rows
from nipype_pronto.report.text.citations import cited_in
from nipype_pronto.report.text.group import group_overview
from nipype_pronto.report.text.methods import methods_paragraphs, write_methods
from nipype_pronto.report.text.names import score_title
from nipype_pronto.report.text.options import options_in_effect
from nipype_pronto.report.text.overview import overview
from nipype_pronto.report.text.saved_model import model_rows

Parts = dict[str, Any]
"""Variables for the templates. A part that fails is left out, and the writer records why."""


def score_parts(results: Results, writer: FigureWriter) -> Parts:
    """For `answer.html` and `performance.html`."""
    predictions = read_predictions(results)
    parts: Parts = {"intervals": {}, "members": member_rows(results.summary)}
    with writer.attempt("The intervals of the scores"):
        parts["intervals"] = read_intervals(results, predictions)
    parts["score_columns"] = _score_columns(results.summary)
    if predictions:
        parts["performance"] = performance_figures(results, predictions, writer)
    return parts | {"overview": overview(results, predictions, parts["intervals"])}


def _score_columns(summary: dict[str, Any]) -> list[str]:
    return [f"#{score_title(name, summary['target'])}" for name in summary["scores"]]


def map_parts(results: Results, meshes: dict[str, Mesh], writer: FigureWriter) -> Parts:
    """For `maps.html`. They need `maps` and `modalities` in the summary, and no stat in particular."""
    meshes = meshes or kept_meshes(results.folder)
    keep_meshes(meshes, writer.folder)
    return {"modalities": modality_sections(results, meshes, writer)}


def methods_parts(results: Results, write: Callable[[], list[str]], writer: FigureWriter) -> Parts:
    """For `methods.html`, from a function that gives the paragraphs."""
    parts: Parts = {"options": options_in_effect(results.summary)}
    with writer.attempt("The methods text"):
        paragraphs = write()
        write_methods(paragraphs, writer.folder)
        parts |= {"methods": paragraphs, "references": cited_in(paragraphs)}
    return parts


def _analysis(results: Results, meshes: dict[str, Mesh], writer: FigureWriter) -> Parts:
    parts = score_parts(results, writer)
    if results.summary["gaps"]:
        parts["gap_figures"] = gap_figures(results, writer)
    parts |= map_parts(results, meshes, writer)
    with writer.attempt("The region weights"):
        parts["regions"] = region_sections(results, writer)
    parts["region_scores"] = region_score_section(results, writer)
    parts |= {"near_duplicates": near_duplicates(results), "kernels": kernel_figures(results, writer)}
    return parts | methods_parts(
        results, lambda: methods_paragraphs(results, bool(parts["intervals"])), writer
    )


def _prediction(results: Results, meshes: dict[str, Mesh], writer: FigureWriter) -> Parts:
    parts = score_parts(results, writer) | {"model": model_rows(results.summary)}
    parts |= {"predictions": prediction_table(results), "cohort": cohort_figures(results, writer)}
    return parts | methods_parts(
        results, lambda: methods_paragraphs(results, bool(parts["intervals"])), writer
    )


def _group(results: Results, meshes: dict[str, Mesh], writer: FigureWriter) -> Parts:
    summary = results.summary
    parts: Parts = {"overview": group_overview(summary), "score_columns": _score_columns(summary)}
    parts |= {"tested": tested_score(summary["classes"])[0], "performance": member_figures(results, writer)}
    if summary["others"] and summary["others"]["scores"]:
        parts["other_figures"] = member_figures(results, writer, others=True)
    parts["region_scores"] = region_score_section(results, writer)
    parts |= map_parts(results, meshes, writer)
    return parts | methods_parts(results, lambda: methods_paragraphs(results, False), writer)


KINDS = {"analysis": _analysis, "prediction": _prediction, "group": _group}
"""By the `kind` in `results.json`."""
