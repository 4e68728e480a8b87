"""The figure of a comparison: each run's leading score, and the differences with their intervals."""

from pathlib import Path
from textwrap import fill

from matplotlib import rc_context
from matplotlib.figure import Figure

from nipype_pronto.analysis.comparison import Comparison
from nipype_pronto.core.validation.comparison import CONFIDENCE
from nipype_pronto.report.text.names import SCORE_NAMES

INK, FAINT = "#1f5a96", "#dddddd"
LABEL_WIDTH = 44


@rc_context({"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False})
def draw_comparison(comparison: Comparison, path: Path) -> Figure:
    """Draw each run's leading score, and the pairwise differences with their intervals and p-values.

    Parameters
    ----------
    comparison : Comparison
        The runs and their differences.
    path : Path
        Where to save the figure. Its suffix chooses the format.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was saved.
    """
    leading = comparison.differences[0].score
    pairs = [one for one in comparison.differences if one.score == leading]
    scores = [pairs[0].first_score] + [one.second_score for one in pairs if one.first == 0]
    labels = [
        [fill(name, LABEL_WIDTH) for name in comparison.names],
        [
            fill(f"{comparison.names[one.first]} − {comparison.names[one.second]}", LABEL_WIDTH)
            for one in pairs
        ],
    ]
    heights = [len(part) * (0.15 + 0.17 * max(label.count("\n") + 1 for label in part)) for part in labels]
    figure = Figure(figsize=(8, 1.6 + sum(heights)), layout="constrained")
    figure.suptitle(fill(comparison.heading, 2 * LABEL_WIDTH))
    top, bottom = figure.subplots(2, height_ratios=heights)
    for axes, part in zip((top, bottom), labels, strict=True):
        axes.set_yticks(range(len(part)), part)
        axes.set_ylim(len(part) - 0.5, -0.5)
        axes.grid(axis="y", color=FAINT)
        axes.set_axisbelow(True)
        axes.margins(x=0.1)
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)

    top.plot(scores, range(len(scores)), "o", color=INK)
    top.set_xlabel(SCORE_NAMES[leading])
    bottom.axvline(0, color="black", linewidth=0.8)
    bottom.set_xlabel(f"Difference, with its {CONFIDENCE:.0%} interval")
    for row, score in enumerate(scores):
        top.text(1.02, row, f"{score:#.3g}", transform=top.get_yaxis_transform(), va="center")
    for row, one in enumerate(pairs):
        bottom.plot([one.lower, one.upper], [row, row], color=INK)
        bottom.plot(one.difference, row, "o", color=INK)
        text = f"{'Holm ' if len(pairs) > 1 else ''}p = {one.p_holm:.2g}"
        bottom.text(1.02, row, text, transform=bottom.get_yaxis_transform(), va="center")
    figure.savefig(path, dpi=150)
    return figure
