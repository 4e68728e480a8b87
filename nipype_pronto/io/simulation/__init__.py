"""Small simulated studies with known effects, for the demos.

Modules
-------
template
    The MNI grey-matter template that they all lie on.
morphometry
    Grey-matter maps of patients and controls.
task
    Task fMRI of several people, as fMRIPrep leaves it.
"""
