"""Task fMRI in BIDS files: from runs to labelled volumes.

Modules
-------
timing
    When each volume was taken, from --tr, the sidecar and the header.
events
    Which condition each volume belongs to.
run_regressors
    The drift and fMRIPrep confounds to remove from each run.
"""
