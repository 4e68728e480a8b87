"""The files that a page carries, so that it can be sent alone. `templates/downloads.js` saves them."""

from pathlib import Path

from nipype_pronto.io.results.manifest import load_manifest
from nipype_pronto.io.results.maps import map_files
from nipype_pronto.io.saved import Results
from nipype_pronto.report.packing import pack_bytes

TABLES = (
    "predictions",
    "null_scores",
    "clusters",
    "regions",
    "sites",
    "other_predictions",
    "gaps",
    "by",
    "region_scores",
    "searchlight_clusters",
)
"""What a folder without a manifest may hold. With one, every table of the results is offered."""
MOST_MAP_BYTES = 1_000_000
"""For the files of maps together. The viewer shows those that are too large."""
MOST_TEXT_BYTES_WITH_VIEWER = 2_000_000
"""Only `features.tsv` comes near this, and the viewer can save the same values."""
BEST_COMPRESSION = 8
"""Text does not shrink more than this, so a larger file need not be tried."""


def list_files(results: Results, added: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """The texts and tables of the results and of the report in `added`, and the maps, by name.

    A user's own files in the folder are never among them.
    """
    maps = {name: results.folder / name for one in results.summary["maps"] for name in map_files(one)}
    listed = load_manifest(results.folder).files["results"] or [f"{name}.tsv" for name in TABLES]
    names = ["results.json", *(name for name in listed if name.endswith(".tsv") and "/" not in name)]
    texts = {name: results.folder / name for name in names if name not in maps}
    texts |= {path.name: path for path in added.iterdir() if path.suffix in (".tsv", ".md", ".bib")}
    return {name: path for name, path in sorted(texts.items()) if path.is_file()}, maps


def pack_files(files: dict[str, Path], room: int) -> dict[str, str]:
    """As many of the files as fit in `room` bytes, the smallest first."""
    packed = {}
    for name, path in sorted(files.items(), key=lambda one: one[1].stat().st_size):
        if path.stat().st_size > room * (1 if path.suffix == ".gz" else BEST_COMPRESSION):
            continue
        if len(text := pack_bytes(path.read_bytes())) <= room:
            packed[name], room = text, room - len(text)
    return packed
