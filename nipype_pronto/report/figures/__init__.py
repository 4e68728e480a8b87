"""The report's figures. They are drawn with matplotlib, and brains with nilearn.

Modules
-------
style, files
    The shared look, and saving a figure as SVG for the page.
performance, predictions, gaps, quality, comparison
    Figures of the scores, of a new cohort, of the gaps, of the kernel, and of `nipype-pronto compare`.
overlays
    The colour scales of weights, patterns and p-values, and the frame of every figure of maps.
volumes, surfaces, features
    Maps on slices, on a cortical mesh, and as bars or matrices.
"""
