"""Task fMRI in BIDS files: from runs to labelled volumes.

Modules
-------
timing
    When each volume was taken, from --tr, the sidecar and the header.
event_files, events
    Reading an events file, and which condition each volume belongs to.
betas
    The GLM that gives a beta for each trial or condition.
run_regressors
    The drift and fMRIPrep confounds to remove from each run.
entities
    The parts of a file name.
derivatives
    Writes the table of `nipype-pronto table`, from a `listing`.
fmriprep, raw, spm
    List fMRIPrep's runs, with their events from the raw data set; or SPM's betas.
"""
