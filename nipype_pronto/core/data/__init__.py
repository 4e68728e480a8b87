"""Samples, features and modalities, and what they show about each other.

`samples`, `features` and `modalities` are the data, and `blocks` passes over them. `dependence` finds copies,
rescans and time series, with the help of `duplicates`, `participants` and `time_series`. `low_rank` holds a
kernel as its factor, and `distances` finds the nearest samples in a kernel of either form.
"""
