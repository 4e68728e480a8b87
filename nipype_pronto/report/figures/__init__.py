"""The report's figures. They are drawn with matplotlib, and brains with nilearn.

Modules
-------
style, files
    The shared look, and saving a figure as SVG for the page.
performance, predictions, gaps, quality, group, comparison
    Figures of the scores, a new cohort, the gaps, the kernel, a group's members, and `nipype-pronto compare`.
overlays
    The colour scales of weights, patterns and p-values, and the frame of every figure of maps.
volumes, surfaces, channels, features
    Maps on slices, on a cortical mesh, by channel and time, and as bars or matrices.
"""
