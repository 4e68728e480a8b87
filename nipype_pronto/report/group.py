"""The figures and tables of a group's members, and of regions alone, as their templates take them."""

from typing import Any

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.validation.scores import tested_score
from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures.files import FigureWriter, SavedFigure
from nipype_pronto.report.figures.group import score_dots
from nipype_pronto.report.figures.performance import null_figure
from nipype_pronto.report.text.names import SCORE_NAMES

MOST_REGIONS = 20
NAMES = ("region", "code", "modality")


def member_figures(results: Results, writer: FigureWriter, others: bool = False) -> list[SavedFigure]:
    """Each member's tested score, in cross-validation or on its `others`, and the mean against chance."""
    summary = results.summary
    scored, (name, chance) = summary["others"] if others else summary, tested_score(summary["classes"])
    interval = scored["score_intervals"].get(name, ())
    figures = writer.save(
        "other_members" if others else "members",
        "Each score on the other samples" if others else "Each score",
        "Significance is that of each one's own test, uncorrected."
        + " The band is the mean's 95% interval." * bool(interval),
        score_dots,
        SCORE_NAMES[name],
        [one["name"] for one in summary["members"]],
        [one["scores"].get(name) for one in scored["members"]],
        [one["score_pvalues"].get(name) for one in scored["members"]],
        chance,
        interval,
    )
    if summary["score_pvalues"] and not others:
        caption = "Each shuffle of the group takes one labelling from each analysis."
        figures += writer.save("null", "The mean against chance", caption, null_figure, results, name)
    return figures


def region_score_section(results: Results, writer: FigureWriter) -> dict[str, Any] | None:
    """The `rows` of `region_scores.tsv`, and the `figures` of the best."""
    summary, several = results.summary, len(results.spaces) > 1
    rows: list[dict[str, Any]] = [
        {key: cell if key in NAMES else None if cell == "n/a" else float(cell) for key, cell in row.items()}
        | {"name": f"{row['modality']}: " * several + row["region"]}
        for row in results.rows("region_scores")
    ]
    if not rows:
        return None
    name, chance = tested_score(summary["classes"])
    shown = [row for at, row in enumerate(rows) if at < MOST_REGIONS or (row.get("p_fwe") or 1) <= LEVEL]
    caption = f"The best {len(shown)} of {len(rows)}. " * (len(shown) < len(rows))
    figures = writer.save(
        "region_scores",
        "Each region alone",
        caption + "Significance is corrected over the regions." * ("p_fwe" in rows[0]),
        score_dots,
        SCORE_NAMES[name] + ", mean of the group" * (summary["kind"] == "group"),
        [row["name"] for row in shown],
        [row[name] for row in shown],
        [row.get("p_fwe") for row in shown],
        chance,
    )
    return {"rows": rows, "figures": figures}
