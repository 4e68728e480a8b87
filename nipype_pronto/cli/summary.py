"""The few lines that a run ends with."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nipype_pronto.core.inference.corrections import CORRECTIONS
from nipype_pronto.io.results.documents import read_document
from nipype_pronto.report.text.names import SCORE_NAMES

MOST_ROWS_LISTED = 10
HEAVIEST_LISTED = 3


def summarise(folder: Path) -> str:
    """What the results in the folder say."""
    results = read_document(folder / "results.json")
    lines = [*_left_out(results["left_out"]), *results["notes"]]
    lines += ["", _heading(results)] if lines else [_heading(results)]
    for name, value in results["scores"].items():
        p = results["score_pvalues"].get(name)
        shown = "not defined" if value is None else f"{value:#.4g}"
        lines.append(f"  {SCORE_NAMES[name]:<23} {shown:>9}" + ("" if p is None else f"   p = {p:.3g}"))
    if counts := results.get("significant"):
        lines += _significant(results, counts)
        can_refine = not results["settings"]["min_p"] and results["shuffles"]["maps"]["distinct"] > 1e5
        if can_refine and any(
            counts.get(f"{kind}p_fdr", 0) < counts.get(f"{kind}p_fwe", 0) for kind in ("", "association_")
        ):
            lines.append("FDR needs finer p-values than these permutations give: try --min-p 1e-5.")
    if len(weights := results.get("kernel_weights", {})) > 1 and results["settings"]["mkl"] is not None:
        heaviest = sorted(weights, key=weights.get, reverse=True)[:HEAVIEST_LISTED]
        lines.append("Heaviest kernels: " + ", ".join(f"{name} {weights[name]:.2f}" for name in heaviest))
    if results["scores"] and not results["settings"]["permutations"]:
        maps = ", and there are no p-value maps" if results.get("significant") == {} else ""
        lines.append(f"With --permutations 0 the scores have no p-values{maps}.")
    analytic = results.get("analytic")
    if analytic and not analytic["written"] and ("rates" in analytic or not results["score_pvalues"]):
        lines.append(analytic["reason"])
    lines += [f"Caution: {caution}" for caution in results["cautions"]]
    report = folder / "report.html"
    lines.append(f"Results: {folder}" + (f"\nReport: {report}" if report.exists() else ""))
    return "\n".join(lines)


def _significant(results: dict[str, Any], counts: dict[str, int]) -> Iterator[str]:
    if "n_clusters" in results:
        size = f", of {counts['p_cluster']:,} features in all" * bool(results["n_clusters"])
        yield f"Clusters of weights significant at 0.05: {results['n_clusters']:,}{size}"
        if results["n_clusters"]:
            yield "  A cluster's p-value is about the cluster as a whole, and not about each feature in it."
    for kind, title in (("", "Features"), ("association", "Associations of single features")):
        own = [
            f"{count:,} {CORRECTIONS[stat].removeprefix('association ')}"
            for stat, count in counts.items()
            if stat != "p_cluster" and stat.startswith("association") == bool(kind)
        ]
        if own:
            yield f"{title} significant at 0.05: {', '.join(own)}"


def _left_out(rows: list[dict[str, Any]]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for row in rows:
        by_reason.setdefault(row["reason"], []).append(f"{row['id']} (row {row['row']})")
    for reason, named in list(by_reason.items())[:MOST_ROWS_LISTED]:
        listed = ", ".join(named) if len(named) <= MOST_ROWS_LISTED else f"{len(named):,} rows"
        yield f"Left out {listed}: {reason}."
    if len(rows) > MOST_ROWS_LISTED:
        yield f"results.json lists all {len(rows):,} rows left out."


def _heading(results: dict[str, Any]) -> str:
    classes = results["classes"]
    question = f"{classes[0]} (positive) against {classes[1]}" if len(classes) == 2 else ", ".join(classes)
    sizes = f"{results['n_samples']:,} samples, {results['n_features']:,} features"
    if results["kind"] == "prediction":
        how = f"{results['n_scored']:,} with labels"
    else:
        how = f"{results['machine']['title']}, {results['folds']['count']} {results['folds']['scheme']} folds"
    return f"{results['target']}{': ' if question else ''}{question}; {sizes}; {how}"
