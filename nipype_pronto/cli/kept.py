"""Telling the user of edited files that a command kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nipype_pronto.io.results.manifest import load_manifest
from nipype_pronto.io.results.publish import kept_notice


@contextmanager
def announcing_kept(folder: Path) -> Iterator[None]:
    """Print the files that the block kept. The manifest tells, since a cluster job may have done it."""
    before = {copy for copy in load_manifest(folder).kept if (folder / copy).exists()}
    try:
        yield
    finally:
        for copy, name in load_manifest(folder).kept.items():
            if copy not in before and (folder / copy).exists():
                print(kept_notice(folder, name, copy))
