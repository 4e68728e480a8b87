"""The few lines that a run ends with."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nipype_pronto.core.inference.corrections import CORRECTIONS
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.adaptive import main_shares
from nipype_pronto.report.text.cohorts import gap_sentences, tied_sentence
from nipype_pronto.report.text.covariates import baseline_name, tracking_covariates
from nipype_pronto.report.text.group import group_sentences
from nipype_pronto.report.text.local import local_sentences
from nipype_pronto.report.text.names import SCORE_NAMES, number

MOST_ROWS_LISTED = 10
HEAVIEST_LISTED = 3


def summarise(folder: Path) -> str:
    """What the results in the folder say."""
    results = Results(folder).summary
    lines = [*_left_out(results["left_out"]), *results["notes"]]
    lines += ["", _heading(results)] if lines else [_heading(results)]
    lines += _scores(results)
    if results["kind"] == "analysis":
        lines += [*local_sentences(results), *_covariates(results), *_others(results)]
        if shares := main_shares(results):
            lines.append(f"Shares in the adaptive model: {shares}.")
    if results["kind"] == "group":
        lines += [*group_sentences(results, results), *local_sentences(results)]
        if others := results["others"]:
            lines += [f"The rows outside {results['settings']['train_on']}:", *_scores(others)]
            lines += group_sentences(results, others)
    if counts := {k: n for k, n in results.get("significant", {}).items() if not k.startswith("searchlight")}:
        lines += _significant(results, counts)
        distinct = results["shuffles"]["maps"]["distinct"] if "shuffles" in results else 0
        if (
            distinct > 1e5
            and not results["settings"]["min_p"]
            and any(
                counts.get(f"{kind}p_fdr", 0) < counts.get(f"{kind}p_fwe", 0) for kind in ("", "association_")
            )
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
    lines += [f"Caution: {caution}" for caution in (*results["cautions"], *tracking_covariates(results))]
    report = folder / "report.html"
    lines.append(f"Results: {folder}" + (f"\nReport: {report}" if report.exists() else ""))
    return "\n".join(lines)


def _scores(scored: dict[str, Any]) -> Iterator[str]:
    for name, value in scored["scores"].items():
        p = scored["score_pvalues"].get(name)
        yield f"  {SCORE_NAMES[name]:<23} {_shown(value):>9}" + ("" if p is None else f"   p = {p:.3g}")


def _shown(value: float | None) -> str:
    return "not defined" if value is None else f"{value:#.4g}"


def _covariates(results: dict[str, Any]) -> Iterator[str]:
    names = ("balanced_accuracy", "auc") if results["classes"] else ("r2", "mae")
    if results["baselines"]:
        yield "Without the features, on the same folds:"
    for one in results["baselines"]:
        scores = ", ".join(f"{SCORE_NAMES[name]} {_shown(one['scores'][name])}" for name in names)
        yield f"  {baseline_name(one)}: {scores}"
    if sites := results["sites"]:
        rows = [one for one in sites["rows"] if one["scores"][names[1]] is not None]
        rows.sort(key=lambda one: one["scores"][names[1]])
        ends = " to ".join(
            f"{_shown(one['scores'][names[1]])} ({one['site']})" for one in rows[:1] + rows[1:][-1:]
        )
        lacking = len(sites["rows"]) - len(rows)
        found = [ends] * bool(rows) + [f"not defined in {lacking} that lack a class"] * bool(lacking)
        yield f"{SCORE_NAMES[names[1]]} by {sites['column']}: {'; '.join(found)}. See sites.tsv."


def _others(results: dict[str, Any]) -> Iterator[str]:
    if not (others := results["others"]):
        return
    yield (
        f"The rows outside {results['settings']['train_on']}: {others['n_samples']:,} samples, "
        f"{others['n_scored']:,} with labels"
    )
    yield from _scores(others)
    if results["classes"]:
        yield "  Predicted as " + ", ".join(
            f"{name}: {count:,}" for name, count in others["predicted"].items()
        )
    if tied := tied_sentence(others):
        yield f"  {tied}"
    if gaps := results["gaps"]:
        yield f"Mean gap (predicted less observed {results['target']}), corrected for regression to the mean:"
        for one in gaps["cohorts"][:MOST_ROWS_LISTED]:
            mean = "0 (training)" if one is gaps["cohorts"][0] else f"{one['corrected_gap']['mean']:+.3g}"
            sd = number(one["corrected_gap"]["sd"])
            yield f"  {one['name']:<19} {mean:>13}   SD {sd}, n = {one['n']:,}"
        if len(gaps["cohorts"]) > MOST_ROWS_LISTED:
            yield f"  and {len(gaps['cohorts']) - MOST_ROWS_LISTED} more"
        yield from gap_sentences(results)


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
    elif results["kind"] == "group":
        how = f"{results['machine']['title']}; means over {len(results['members'])} values of {results['by']}"
    else:
        how = f"{results['machine']['title']}, {results['folds']['count']} {results['folds']['scheme']} folds"
        how += f"; trained on {results['settings']['train_on']}" * bool(results["others"])
    return f"{results['target']}{': ' if question else ''}{question}; {sizes}; {how}"
