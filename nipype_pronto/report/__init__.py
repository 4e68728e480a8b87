"""The HTML report of a results folder, made from the saved files alone.

Modules
-------
page, parts
    Render the Jinja templates in `templates/`, and gather what each kind of page shows.
predictions
    Reads the saved predictions and the intervals of their scores.
maps, clusters
    Read each modality's maps, and find the clusters of significant voxels.
sections, regions, group, feature_table
    Choose the figures and tables of each modality, of the regions and of a group, and write `features.tsv`.
viewer, downloads, packing
    Put the viewer's data and the folder's files inside the page.
figures, text
    Draw the figures, and write the opening summary and the methods.
"""

from collections.abc import Sequence
from pathlib import Path

__all__ = ["write_report"]


def write_report(results_dir: Path, mesh: Sequence[str] = ()) -> Path:
    """Add `report.html`, its figures, its tables and the methods text to a results folder.

    Parameters
    ----------
    results_dir : Path
        The results of an analysis or of a prediction.
    mesh : sequence of str, optional
        The GIFTI or FreeSurfer surface to draw maps on, a file per hemisphere. A copy is kept for later
        reports.

    Returns
    -------
    Path
        The page. A figure that could not be drawn is named at its top.

    Raises
    ------
    InputError
        If a file of the results is missing or was changed after the run, or a mesh cannot be read.
    """
    from nipype_pronto.report.page import write_page

    return write_page(Path(results_dir), mesh)
