"""Files to arrays and back, and nothing else.

Packages
--------
study
    A table, or lists, to checked samples and the files that hold their features.
bids
    fMRI runs and their events to labelled volumes.
spaces
    A file to a flat vector and back, in each format.
store
    All samples' vectors, masked, to a feature store on disk.
results
    The results folder and the saved model. `saved` opens them from Python.
"""
