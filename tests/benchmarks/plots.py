"""Draw the plots of docs/benchmarks.md and docs/calibration.md from the tables on those pages.

usage: python tests/benchmarks/plots.py
"""

import re
from itertools import takewhile
from pathlib import Path

from matplotlib import rc_context

from nipype_pronto.report.figures.style import BLUE, GREY, RED, STYLE, chart, named_rows

DOCS = Path(__file__).parents[2] / "docs"


def table(page, heading):
    """The rows of the first table under a heading, each by its columns' names."""
    text = (DOCS / page).read_text().partition(f"## {heading}\n")[2]
    lines = takewhile(bool, text[text.index("\n|") + 1 :].split("\n"))
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def numbers(cell):
    return [float(one) for one in re.findall(r"\d+\.?\d*", cell.replace(",", "").replace("`", ""))]


def speed():
    rows = table("benchmarks.md", "Each feature through each interface")
    figure, axes = chart("Seconds, with 10 folds and 1,000 permutations", "", (7, 3))
    ours, theirs = ([numbers(row[name])[0] for row in rows] for name in ("Command, s", "Peer, s"))
    axes.hlines(range(len(rows)), ours, theirs, GREY, lw=1, zorder=0)
    axes.scatter(ours, range(len(rows)), color=BLUE, label="nipype-pronto run")
    axes.scatter(theirs, range(len(rows)), color=RED, marker="s", label="A script around the peer")
    named_rows(axes, [f"{row['Analysis']}, {row['Subjects']} subjects ({row['Peer']})" for row in rows], 60)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return figure


def calibration():
    rows = table("calibration.md", "The sweep")
    figure, axes = chart("False positives at p ≤ 0.05", "", (7, 3))
    axes.axvline(0.05, color=GREY, ls="--", lw=1, zorder=0)
    for name, look in (("Rate", {"color": BLUE}), ("Highest level", {"color": RED, "marker": "|", "s": 90})):
        points = [(value, place) for place, row in enumerate(rows) for value in numbers(row[name])]
        axes.scatter(*zip(*points, strict=True), label=name, clip_on=False, **look)
    named_rows(axes, [row["P-value"].replace("`", "") for row in rows], 60)
    axes.set_xlim(0, 0.1)
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return figure


if __name__ == "__main__":
    with rc_context(STYLE):
        for draw in (speed, calibration):
            draw().savefig(DOCS / "images" / f"{draw.__name__}.png", dpi=110)
