"""Rendering the page from its templates, as one file that needs no other."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, UndefinedError

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.documents import damaged, read_document
from nipype_pronto.io.results.integrity import check_results
from nipype_pronto.io.results.manifest import load_manifest
from nipype_pronto.io.results.publish import COMPLETE_MARK, publishing
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.mesh import read_meshes
from nipype_pronto.report import viewer
from nipype_pronto.report.downloads import MOST_MAP_BYTES, MOST_TEXT_BYTES_WITH_VIEWER, list_files, pack_files
from nipype_pronto.report.figures.files import FigureWriter
from nipype_pronto.report.packing import pack_bytes, rounded
from nipype_pronto.report.parts import KINDS, Parts
from nipype_pronto.report.text import names
from nipype_pronto.report.text.cohorts import tied_sentence
from nipype_pronto.report.text.covariates import baseline_name

PAGE = "report.html"
MOST_BYTES = 9_700_000
LEAST_TABLE_BYTES = 500_000
"""Large figures give way to leave the tables and texts this much."""
SCRIPTS = ("unpack", "pdf", "downloads", "print")
VIEWER_SCRIPTS = ("viewer_maps", "viewer_volume", "viewer_surface", "viewer")


def write_page(results_dir: Path, mesh: Sequence[str]) -> Path:
    """See `nipype_pronto.report.write_report`."""
    read_document(results_dir / COMPLETE_MARK)  # Before the lock, which would create the folder.
    meshes = read_meshes(mesh)
    with publishing(results_dir, "added") as folder, _naming_damaged_summary(results_dir):
        results, writer = Results(results_dir), FigureWriter(folder)
        check_results(results)
        parts = KINDS[results.summary["kind"]](results, meshes, writer)
        (folder / PAGE).write_bytes(_render(results, parts, writer))
    return results_dir / PAGE


def _render(results: Results, parts: Parts, writer: FigureWriter) -> bytes:
    """The page, with as many of the folder's files inside it as `MOST_BYTES` allows."""
    texts, maps = list_files(results, writer.folder)
    carried: dict[str, str] = {}
    template = _environment(carried).get_template(f"{results.summary['kind']}.html")
    parts = parts | _code(any("viewer" in one for one in parts.get("modalities", ())))
    parts |= {"run": results.summary, "failures": writer.failures, "text_files": texts, "map_files": maps}

    def room() -> int:
        return MOST_BYTES - len(template.render(parts).encode())

    free = room()
    if free < LEAST_TABLE_BYTES:
        writer.link_largest(LEAST_TABLE_BYTES - free)
        free = room()
    carried |= pack_files(texts, min(free, MOST_TEXT_BYTES_WITH_VIEWER) if parts["niivue"] else free)
    carried |= pack_files(maps, min(MOST_MAP_BYTES, free - sum(map(len, carried.values()))))
    return template.render(parts).encode()


def _environment(carried: dict[str, str]) -> Environment:
    environment = Environment(
        loader=PackageLoader("nipype_pronto.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        number=names.number, counted=names.counted, listed=names.listed, heading=_heading, rounded=rounded
    )
    environment.filters.update(stat_name=names.stat_name, coordinate=names.coordinate)
    environment.globals.update(
        score=names.score,
        score_names=names.SCORE_NAMES,
        score_title=names.score_title,
        level=LEVEL,
        baseline_name=baseline_name,
        tied_sentence=tied_sentence,
        carried=carried,
    )
    return environment


def _code(has_viewer: bool) -> dict[str, Any]:
    """The page's style and scripts, and a policy that lets the browser run those alone and fetch nothing."""
    folder = files("nipype_pronto.report") / "templates"
    style = (folder / "report.css").read_text("utf-8")
    scripts = [(folder / f"{name}.js").read_text("utf-8") for name in SCRIPTS + VIEWER_SCRIPTS * has_viewer]
    script = '"use strict";\n' + "\n".join(scripts)
    niivue = viewer.niivue_path().read_text("utf-8") if has_viewer else ""

    def hashes(*texts: str) -> str:
        return " ".join(
            f"'sha256-{b64encode(sha256(one.encode()).digest()).decode()}'" for one in texts if one
        )

    policy = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
    policy += f"style-src {hashes(style)}; script-src {hashes(script, niivue)}"
    return {
        "style": style,
        "script": script,
        "policy": policy,
        "niivue": niivue and pack_bytes(niivue.encode()),
    }


def _heading(name: str, over_numbers: bool = False) -> str:
    """A user's name as a table's heading. The space keeps a # of its own from marking a column of numbers."""
    return f"{'#' * over_numbers} {name}"


@contextmanager
def _naming_damaged_summary(results_dir: Path) -> Iterator[None]:
    """Report a missing or misshapen entry as damage to `results.json`, unless its checksum was verified."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, UndefinedError) as error:
        if isinstance(error, InputError) or COMPLETE_MARK in (load_manifest(results_dir).checksums or {}):
            raise
        finding = f"is incomplete, or does not agree with the files beside it ({error!r})"
        raise InputError(damaged(results_dir / COMPLETE_MARK, finding)) from error
