"""What scores, maps and corrections are called, on the terminal and in the report."""

SCORE_NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "r2": "R2",
    "r": "Correlation",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
}
CORRECTION_NAMES = {
    "p_cluster": "cluster-level correction",
    "p_tfce": "TFCE correction",
    "p_fwe": "family-wise correction",
    "p_fdr": "FDR correction",
    "analytic_p_fdr": "FDR correction of analytic p-values",
}
STAT_NAMES = {
    "z": "z",
    "p": "Uncorrected p",
    "p_cluster": "Cluster p",
    "p_tfce": "TFCE p",
    "p_fwe": "Family-wise p",
    "p_fdr": "FDR p",
    "analytic_p_fdr": "Analytic FDR p",
}
"""Other stats are named from their words: see `stat_name`."""
ERRORS = ("mae", "rmse")
"""The scores that are in the target's units."""
SHARES = ("balanced_accuracy", "accuracy", "recall", "precision", "selected")


def split_stat(stat: str) -> tuple[str, str]:
    """The test and the kind of p-value, such as "association" and "p_fwe". Other maps have no second part."""
    words = stat.split("_")
    at = words.index("p") if "p" in words else len(words)
    return "_".join(words[:at]), "_".join(words[at:])


def stat_name(stat: str) -> str:
    """Such as "Sign stability" and "Association family-wise p"."""
    if stat in STAT_NAMES:
        return STAT_NAMES[stat]
    test, kind = split_stat(stat)
    kind = STAT_NAMES.get(kind, kind)
    words = f"{test} {kind if kind[:2].isupper() else kind.lower()}".replace("_", " ").strip()
    return words[0].upper() + words[1:] if len(words) > 1 else words


def correction_name(stat: str) -> str:
    """Such as "family-wise correction"."""
    return CORRECTION_NAMES.get(stat) or CORRECTION_NAMES.get(split_stat(stat)[1], "correction")


def score_title(name: str, target: str) -> str:
    """A score's name, with its unit if it has one."""
    return SCORE_NAMES[name] + in_units(name, target)


def in_units(name: str, target: str) -> str:
    """What follows a score that is in the target's units. A table does not say what those are."""
    return f", in units of {target}" * (name in ERRORS)


def number(value: float | None) -> str:
    """Three significant digits, and whole numbers in full."""
    if value is None or value != value:
        return "n/a"
    return f"{value:,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"


def coordinate(mm: float) -> str:
    """To a tenth of a millimetre."""
    return f"{round(mm, 1) + 0.0:g}"


def score(name: str, value: float | None) -> str:
    """A share as a percentage, AUC, r and R2 to three decimals, and an error to three digits."""
    if value is not None and name in SHARES:
        return f"{round(value, 12):.1%}"  # Equal scores may differ in their last bit, across a rounding edge.
    return f"{value:.3f}" if value is not None and name in ("auc", "r", "r2") else number(value)


def counted(count: int, plural: str) -> str:
    """Such as "1 voxel" and "1,200 voxels"."""
    return f"{count:,} {plural}" if count != 1 else "1 " + plural.replace("vertices", "vertex").rstrip("s")


def quoted(names: list[str]) -> str:
    """Users' names as a list in a sentence, each in quotation marks."""
    return listed([f"“{name}”" for name in names])


def listed(words: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
