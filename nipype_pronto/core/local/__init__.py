"""Local scores: how well a small set of features predicts on its own.

alone
    Cross-validation of any machine on some features of a modality.
regions
    A score for each atlas region, corrected over the regions.
spheres
    Which features lie within some distance of each, in a volume or along a surface.
searchlight
    A score for each sphere, corrected over the spheres.
batched_ridge
    Ridge in many spheres at once, under every labelling.
"""
