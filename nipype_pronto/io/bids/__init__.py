"""Task fMRI in BIDS files: events, timing and confounds."""
