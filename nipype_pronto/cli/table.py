"""`nipype-pronto table`."""

import shlex
from argparse import Namespace

from nipype_pronto.io.bids.derivatives import write_folder_table
from nipype_pronto.settings import FolderSettings, pick


def main(arguments: Namespace) -> None:
    written = write_folder_table(arguments.folder, pick(FolderSettings, vars(arguments)), arguments.out)
    mask = ("--mask", str(written.mask)) if written.mask else ()
    several = len({row["participant_id"] for row in written.listing.rows}) > 1
    options = [*written.listing.options, *["--by", "participant_id"] * several, *mask]
    words = ["nipype-pronto", "run", str(written.table), *options, "--out", "results"]
    print(*written.listing.notes, f"\nTable: {written.table}", f"Next: {shlex.join(words)}", sep="\n")
