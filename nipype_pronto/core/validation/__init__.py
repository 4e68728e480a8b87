"""Folds, cross-validation, scores, and the comparison of models."""
