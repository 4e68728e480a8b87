"""The figures and tables of the regions or kernels, as `templates/regions.html` takes them."""

from typing import Any

from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures.features import bar_figure
from nipype_pronto.report.figures.files import FigureWriter, contrast_prefixes
from nipype_pronto.report.maps import P_THRESHOLD

MOST_REGIONS = 15


def region_sections(results: Results, writer: FigureWriter) -> list[dict[str, Any]]:
    """The heaviest regions or kernels of each contrast, and the total of each modality."""
    table = results.table("regions")
    if not table:
        return []
    several, learnt = len(results.summary["modalities"]) > 1, results.summary["settings"]["mkl"] is not None
    axis = "Kernel weight" if learnt else "Share of the mean absolute weight"
    everything: list[dict[str, Any]] = results.rows("regions")
    for row in everything:
        row |= {key: float(row[key]) for key in table.keys() - {"region", "code", "modality", "contrast"}}
        row["name"] = f"{row['modality']}: " * (several and row["region"] != row["modality"]) + row["region"]
    contrasts, sections = list(dict.fromkeys(table["contrast"])), []
    for contrast, prefix in zip(contrasts, contrast_prefixes(contrasts), strict=True):
        own = [row for row in everything if row["contrast"] == contrast]
        rows = [row for row in own if row["weight"] > 0][:MOST_REGIONS]
        heaviest = len(rows)
        # A light region can be significant, and the summary counts it.
        rows += [row for row in own[heaviest:] if row.get("p_fwe", 1) <= P_THRESHOLD]
        more = ", and the others that are significant" * (len(rows) > heaviest)
        figures = writer.save(
            prefix + "regions",
            f"{'Kernel' if learnt else 'Region'} weights: {contrast}",
            f"The heaviest {heaviest} of {len(own)}{more}. Lines are ± 1 SD over folds.",
            bar_figure,
            axis,
            [row["name"] for row in rows],
            [row["weight"] for row in rows],
            [row["p_fwe"] <= P_THRESHOLD for row in rows] if "p_fwe" in table else None,
            [row["weight_sd"] for row in rows] if "weight_sd" in table else None,
        )
        names = list(dict.fromkeys(row["modality"] for row in own))
        if learnt and 1 < len(names) < len(own):
            totals = [sum(row["weight"] for row in own if row["modality"] == name) for name in names]
            title, caption = f"Weights by modality: {contrast}", "The sum over each modality's kernels."
            figures += writer.save(prefix + "modalities", title, caption, bar_figure, axis, names, totals)
        sections.append({"name": contrast, "figures": figures, "rows": rows})
    return sections
