"""Fitting and tuning, the linear model that results, and prediction from it."""
