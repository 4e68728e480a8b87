"""`nipype-pronto compare`."""

from argparse import Namespace
from itertools import groupby
from math import isnan

from nipype_pronto.analysis.comparison import Comparison, compare_runs
from nipype_pronto.cli.kept import announcing_kept
from nipype_pronto.core.validation.comparison import CONFIDENCE
from nipype_pronto.core.validation.scores import LOWER_IS_BETTER
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.integrity import check_unchanged
from nipype_pronto.io.results.publish import COMPLETE_MARK, publishing
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.report.text.names import SCORE_NAMES

TABLE, FIGURE = "comparison.tsv", "comparison.png"


def main(arguments: Namespace) -> None:
    comparison, out = compare_runs(arguments.results), arguments.out
    for results in arguments.results:
        check_unchanged(results, (COMPLETE_MARK, "predictions.tsv"))
    with announcing_kept(out), publishing(out, "comparison") as folder:
        # Checked under the folder's lock, so that no run can finish there in between.
        if (out / COMPLETE_MARK).exists():
            raise InputError(f"{out} holds results, which a comparison is no part of. Choose another --out.")
        from nipype_pronto.report.figures.comparison import draw_comparison

        write_table(folder / TABLE, comparison.table())
        draw_comparison(comparison, folder / FIGURE)
    print(comparison.heading, _aligned(_rows(comparison)), sep="\n\n")
    print(f"\nTable: {out / TABLE}\nFigure: {out / FIGURE}")


def _rows(comparison: Comparison) -> list[list[str]]:
    rows = [["", "First", "Second", "Difference", f"{CONFIDENCE:.0%} interval", "p", "Holm p"]]
    for score, differences in groupby(comparison.differences, lambda one: one.score):
        rows.append([SCORE_NAMES[score] + (" (lower is better)" if score in LOWER_IS_BETTER else "")])
        rows += [
            [
                f"  {comparison.names[one.first]} - {comparison.names[one.second]}",
                *map(_shown, (one.first_score, one.second_score, one.difference)),
                "n/a" if isnan(one.lower) else f"{_shown(one.lower)} to {_shown(one.upper)}",
                *(_shown(p, ".3g") for p in (one.p, one.p_holm)),
            ]
            for one in differences
        ]
    return rows


def _shown(value: float, style: str = "#.4g") -> str:
    return "n/a" if isnan(value) else format(value, style)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*(row for row in rows if len(row) > 1), strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )
