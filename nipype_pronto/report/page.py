"""Putting the report together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, UndefinedError

from nipype_pronto.errors import InputError
from nipype_pronto.io.results.documents import LEVEL, damaged, read_document
from nipype_pronto.io.results.integrity import check_results
from nipype_pronto.io.results.manifest import load_manifest
from nipype_pronto.io.results.publish import COMPLETE_MARK, publishing
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.mesh import Mesh, read_meshes
from nipype_pronto.report.figures.gallery import Gallery
from nipype_pronto.report.figures.maps import modality_sections, region_panels
from nipype_pronto.report.figures.performance import performance_figures
from nipype_pronto.report.figures.quality import kernel_figures, lookalikes
from nipype_pronto.report.figures.surfaces import keep_meshes, kept_meshes
from nipype_pronto.report.predictions import read_predictions, score_intervals
from nipype_pronto.report.text import names
from nipype_pronto.report.text.methods import Methods
from nipype_pronto.report.text.overview import write_answer
from nipype_pronto.settings import flag

PAGE = "report.html"
MOST_BYTES = 7_900_000


def write_page(results_dir: Path, mesh: Sequence[str]) -> Path:
    read_document(results_dir / COMPLETE_MARK)  # Before the lock, which would create the folder.
    meshes = read_meshes(mesh)
    environment = Environment(
        loader=PackageLoader("nipype_pronto.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=names.number, counted=names.counted, flag=flag)
    environment.globals.update(score=names.score, score_names=names.SCORE_NAMES, level=LEVEL)
    with publishing(results_dir, "added") as folder, _blaming_summary(results_dir):
        results, gallery = Results(results_dir), Gallery(folder)
        check_results(results)
        parts = _parts(results, meshes, gallery) | {"run": results.summary, "failures": gallery.failures}
        template = environment.get_template(PAGE)
        gallery.shed(len(template.render(parts).encode()) - MOST_BYTES)
        (folder / PAGE).write_text(template.render(parts), encoding="utf-8")
    return results_dir / PAGE


@contextmanager
def _blaming_summary(results_dir: Path) -> Iterator[None]:
    """Where no checksum vouches for `results.json`, take a missing or misshapen entry for damage to it."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, UndefinedError) as error:
        if isinstance(error, InputError) or COMPLETE_MARK in (load_manifest(results_dir).checksums or {}):
            raise
        finding = f"is incomplete, or does not agree with the files beside it ({error!r})"
        raise InputError(damaged(results_dir / COMPLETE_MARK, finding)) from error


def _parts(results: Results, meshes: dict[str, Mesh], gallery: Gallery) -> dict[str, Any]:
    """What the template shows. A part that fails is left out."""
    found = read_predictions(results)
    parts: dict[str, Any] = {"intervals": {}, "predictions": results.table("predictions")}
    if found:
        with gallery.attempt("The intervals of the scores"):
            parts["intervals"] = score_intervals(found)
        parts["performance"] = performance_figures(results, found, gallery)
    parts["answer"] = write_answer(results, found, parts["intervals"])
    if not found or results.summary["kind"] != "analysis":
        return parts
    with gallery.attempt("The copy of the earlier mesh"):
        meshes = meshes or kept_meshes(results.folder)
    keep_meshes(meshes, gallery.folder)
    parts["modalities"] = modality_sections(results, meshes, gallery)
    with gallery.attempt("The region weights"):
        parts["regions"] = region_panels(results, gallery)
    parts["lookalikes"] = lookalikes(results)
    parts["kernels"] = kernel_figures(results, gallery)
    with gallery.attempt("The methods text"):
        parts["methods"] = Methods(results, bool(parts["intervals"]))
        parts["methods"].write(gallery.folder)
    return parts
