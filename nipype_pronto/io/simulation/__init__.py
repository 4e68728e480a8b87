"""Small simulated studies with known effects, for the demos.

Modules
-------
template
    The MNI grey-matter template that they all lie on.
morphometry
    Grey-matter maps of patients and controls.
lesions
    Strokes, and a score that depends on where they lie.
ageing
    Grey-matter maps of several sites, for brain age.
task
    Task fMRI of several people, as fMRIPrep leaves it.
"""
