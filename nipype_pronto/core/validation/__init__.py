"""Folds, cross-validation, scores, and the comparison of models.

`folds` are made first, `cross_validation` predicts each from the others, and `scores` pools the predictions.
"""
