"""What an adaptive model chose, as a table and in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nipype_pronto.core.model.adaptive import INNER_FOLDS, MEMBERS
from nipype_pronto.report.text.citations import cite

SUITS = {
    "plain": "The machine as it is, for a signal spread over everything",
    "scaled": "Features of equal variance and a strong penalty, for a signal in a few large patterns",
    "smoothed": "Means of small parcels, for a smooth signal",
    "coarse": "Means of large parcels, for a broad signal",
    "focal": "The few parcels that stand out, for a compact signal",
    "focal_shrunk": "The same, with a stronger penalty",
}


def member_rows(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Each member's share in the final model, and its least and most in the folds'. Classes are averaged."""
    rows = []
    for name in MEMBERS if summary.get("settings", {}).get("adapt") else ():
        final = summary["chosen"][key := f"{name}_share"]
        folds = [np.mean(fold["chosen"][key]) for fold in summary["fold_scores"]]
        share = np.mean(list(final.values()) if isinstance(final, dict) else final)
        rows.append({"name": name, "suits": SUITS[name], "share": share, "folds": (min(folds), max(folds))})
    return rows


def main_shares(summary: dict[str, Any]) -> str:
    """The members that make up a twentieth or more of the final model, the largest first."""
    rows = sorted(member_rows(summary), key=lambda row: -row["share"])
    return ", ".join([f"{row['name']} {row['share']:.0%}" for row in rows if row["share"] >= 0.05])


def adaptive_methods(summary: dict[str, Any]) -> Iterator[str]:
    """What `--adapt` did."""
    if summary["settings"]["adapt"]:
        # Table columns have no neighbours, and the cells of an array have them only in a connectome.
        kinds = {one["kind"] for one in summary["modalities"]}
        means = ", and two on parcel means" + " where features had neighbours" * bool(kinds - {"volume"})
        yield (
            "It was averaged with ridge regressions on the same labels: one on standardised parcels of "
            "features, and two on parcels reweighted by how far their weights in a first fit exceeded those "
            f"of random labels{means * (kinds != {'columns'})}. Each model's share "
            f"followed from its predictions in {INNER_FOLDS} inner folds of the training samples "
            f"{cite('breiman1996')}. "
            f"The main shares in the final model were {main_shares(summary)}."
        )
