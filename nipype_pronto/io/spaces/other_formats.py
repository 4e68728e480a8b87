"""Sound files that no space reads: what each is, and the way out."""

from nipype_pronto.errors import InputError

TO_EPOCHS = "Cut it into epochs with MNE, and save those as -epo.fif."
OTHER_FORMATS: dict[tuple[str, ...], tuple[str, str]] = {
    (".head", ".brik", ".brik.gz"): ("an AFNI dataset", "Convert it with 3dAFNItoNIFTI."),
    (".niml.dset", ".1d.dset"): ("an AFNI surface dataset", "Convert it with ConvertDset -o_gii."),
    (".grid",): ("AFNI's file of several tract matrices", "Save one of them as .txt."),
    (".asc", ".w"): ("FreeSurfer's text or paint file", "Convert it to .mgh or GIFTI with mris_convert."),
    (".mnc", ".mnc.gz"): ("a MINC volume", "Convert it with mnc2nii."),
    (".mif", ".mif.gz", ".mih"): ("an MRtrix image", "Convert it to NIfTI with mrconvert."),
    (".nrrd", ".nhdr", ".mha", ".mhd"): ("an ITK image", "Convert it to NIfTI, as with c3d or 3D Slicer."),
    (".dcm", ".ima", ".par", ".rec"): ("a scanner's file", "Convert it with dcm2niix, and preprocess it."),
    (".bz2", ".zst", ".xz", ".zip", ".tar", ".tar.gz"): ("an archive", "Unpack it."),
    (".txt.gz", ".csv.gz", ".tsv.gz", ".npy.gz", ".mat.gz"): ("a compressed array", "Decompress it."),
    (
        ".dscalar.nii.gz",
        ".dlabel.nii.gz",
        ".dtseries.nii.gz",
        ".pscalar.nii.gz",
        ".ptseries.nii.gz",
        ".pconn.nii.gz",
    ): (
        "a compressed CIFTI file",
        "Decompress it with gunzip.",
    ),
    (".dconn.nii", ".pdconn.nii", ".dpconn.nii"): (
        "a dense CIFTI connectome",
        "Reduce it to a .pconn.nii with wb_command -cifti-parcellate.",
    ),
    (".pconnscalar.nii", ".pconnseries.nii"): (
        "a CIFTI file of several connectomes",
        "Save each as a .pconn.nii.",
    ),
    (".npz",): ("a NumPy archive", "Save the array that is the sample with numpy.save."),
    (".pkl", ".pickle", ".rds", ".rdata"): ("a saved Python or R object", "Save its array as .npy or text."),
    (".h5", ".hdf5", ".nc"): ("an HDF5 or NetCDF file", "Save the array that is the sample as .npy."),
    (".xlsx", ".xls", ".ods"): ("a workbook", "Save its array as CSV."),
    (".stats",): ("a FreeSurfer summary", "Make a table with aparcstats2table, and use --features."),
    (".stc",): ("an MNE source estimate", "Save its data as .npy, or one time point as a surface."),
    (".edf", ".bdf", ".vhdr", ".eeg", ".cnt", ".mff", ".ds", ".con", ".sqd"): (
        "a continuous recording",
        TO_EPOCHS,
    ),
    (".fdt",): ("the values of an EEGLAB dataset", "Give the .set file beside it."),
}


def refuse_other_format(path: str) -> None:
    """Raise an `InputError` that says how to convert the file, if its name shows one of `OTHER_FORMATS`."""
    for endings, (kind, fix) in OTHER_FORMATS.items():
        if path.lower().endswith(endings):
            raise InputError(f"{path} is {kind}, which is not read. {fix}")
