"""The Interface from a folder of derivatives to a table."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_pronto.interfaces.base import InputSpec, Interface
from nipype_pronto.interfaces.inputs import Location, with_settings
from nipype_pronto.io.bids.derivatives import write_folder_table
from nipype_pronto.settings import FolderSettings, names, pick


@with_settings(FolderSettings, *(name for name in names(FolderSettings) if name != "bids"))
class WriteTableInputSpec(InputSpec):
    folder = Location(exists=True, mandatory=True, desc="fMRIPrep's output, or SPM first-level folders")
    bids = Location(exists=True, desc="the raw BIDS data set, which holds the events (default: found)")
    out_file = Location(desc="the table to write (default: table.tsv in the working folder)")


class WriteTableOutputSpec(TraitedSpec):
    table = File(exists=True, desc="a row for each run or beta image, for ReadTable")
    mask = File(exists=True, desc="the voxels in every row's brain mask, if those lie on one grid")
    notes = traits.List(traits.Str, desc="what was listed, and what is missing")


class WriteTable(Interface):
    """Write the table for an fMRIPrep folder, or for SPM first-level folders. It always runs.

    Parameters
    ----------
    folder : path
        fMRIPrep's output, or a folder with SPM.mat files in or below it.
    task, space, entities, participants, model_folder : str or list of str
        Which runs or models to list.
    bids : path
        The raw data set, if it is not in a usual place.

    Returns
    -------
    table : path
        A row for each run or beta image.
    mask : path
        The voxels that are in the brain mask of every row.

    Examples
    --------
    >>> write = WriteTable(task="faces", space="MNI152NLin2009cAsym")
    >>> write.inputs.folder = "bids/derivatives/fmriprep"
    >>> Path(write.run().outputs.table).read_text().split()[:5]
    ['participant_id', 'task', 'run', 'image', 'events']
    """

    input_spec = WriteTableInputSpec
    output_spec = WriteTableOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        out = Path(given.get("out_file", folder / "table.tsv"))
        written = write_folder_table(Path(given["folder"]), pick(FolderSettings, given), out)
        return {"table": str(out), "mask": written.mask and str(written.mask), "notes": written.listing.notes}
