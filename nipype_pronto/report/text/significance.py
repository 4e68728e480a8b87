"""What the opening summary says of the significant clusters, features and regions."""

from typing import Any

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.names import correction_name, counted, listed, split_stat, stat_name

FINE_P = 1e-5
MOST_NAMED = 5
WEIGHT_TESTS = ("", "analytic")
Tile = tuple[str, str, str]


def significance_tiles(results: Results) -> list[Tile]:
    """The leading count: of regions if the model learnt their weights, and otherwise of the first test."""
    summary, word = results.summary, _feature_word(results)
    if _learns_kernels(summary):
        parts, found = _kernel_rows(results)
        word = _part_word(summary)
        if found:
            remark = f"of {_n_parts(parts):,}, after family-wise correction"
            return [(f"Significant {word}", f"{_n_parts(found):,}", remark)]
        used = _n_parts([row for row in parts if row["weight"] > 0])
        remark = f"of {_n_parts(parts):,}" + "; none is significant" * (found is not None)
        return [(f"{word.capitalize()} in the model", f"{used:,}", remark)]
    for stat, count in summary["significant"].items():
        if stat.startswith("searchlight"):
            break
        if stat == "p_cluster":
            size = f"with {counted(count, word)} in all" if count else "after family-wise correction"
            return [("Significant clusters", f"{summary['n_clusters']:,}", size)]
        what = "tests" if _n_contrasts(summary) > 1 else word
        return [(f"Significant {what}", f"{count:,}", f"after {correction_name(stat)}")]
    return []


def significance_paragraphs(results: Results) -> list[str]:
    """A paragraph on each kind of test, the leading one first. Some are empty."""
    summary, word = results.summary, _feature_word(results)
    features, regions = [_clusters(summary, word), _weights(summary, word)], _regions(results)
    ordered = [regions, *features] if _learns_kernels(summary) else [*features, regions]
    tests = dict.fromkeys(split_stat(stat)[0] for stat in summary["significant"])
    return ordered + [
        _other_test(summary, test, word) for test in tests if test not in (*WEIGHT_TESTS, "searchlight")
    ]


def _feature_word(results: Results) -> str:
    units = {space.unit for space in results.spaces.values()}
    return units.pop() if len(units) == 1 else "features"


def _n_contrasts(summary: dict[str, Any]) -> int:
    return len({record["contrast"] for record in summary["maps"] if record["stat"] == "weight"})


def _family(summary: dict[str, Any], word: str) -> str:
    """What the counts are out of. With several contrasts, a feature is counted once in each."""
    tested, contrasts = summary.get("tested", summary)["n_features"], _n_contrasts(summary)
    features = counted(tested, word) + " that were tested" * (tested < summary["n_features"])
    if contrasts == 1:
        return features
    return f"{tested * contrasts:,} tests ({features}, in each of {contrasts} contrasts)"


def _learns_kernels(summary: dict[str, Any]) -> bool:
    return summary["settings"].get("mkl") is not None and len(summary.get("kernel_weights", ())) > 1


def _part_word(summary: dict[str, Any]) -> str:
    divided = [bool(one["regions"]) for one in summary["modalities"]]
    if all(divided) or not _learns_kernels(summary):
        return "regions" if any(divided) else "modalities"
    return "kernels" if any(divided) else "modalities"


def _kernel_rows(results: Results) -> tuple[list[dict[str, Any]], list[dict[str, Any]] | None]:
    """The rows of `regions.tsv`, heaviest first, and the significant ones if they were tested."""
    table, several = results.table("regions") or {}, len(results.summary["modalities"]) > 1
    rows: list[dict[str, Any]] = results.rows("regions")
    for row in rows:
        row["weight"] = float(row["weight"])
        row["name"] = f"{row['modality']}: " * (several and row["region"] != row["modality"]) + row["region"]
    rows.sort(key=lambda row: -row["weight"])
    return rows, [row for row in rows if float(row["p_fwe"]) <= LEVEL] if "p_fwe" in table else None


def _n_parts(rows: list[dict[str, Any]]) -> int:
    return len({(row["modality"], row["code"], row["region"]) for row in rows})


def _regions(results: Results) -> str:
    summary, (parts, found) = results.summary, _kernel_rows(results)
    word, several = _part_word(summary), _n_contrasts(summary) > 1

    def named(rows: list[dict[str, Any]]) -> str:
        shown = [
            f"“{row['name']}” ({row['weight']:.0%}" + f" in {row['contrast']}" * several + ")"
            for row in rows[:MOST_NAMED]
        ]
        return listed(shown + [f"{len(rows) - MOST_NAMED} more"] * (len(rows) > MOST_NAMED))

    sentences = []
    if _learns_kernels(summary):
        used = [row for row in parts if row["weight"] > 0]
        sentences.append(
            f"The model gave weight to {_n_parts(used):,} of the {_n_parts(parts):,} {word}, and most to "
            f"{named(used[:3])}."
        )
    if found is not None:
        sentences.append(
            f"Of the {_n_parts(parts):,} {word}, {_n_parts(found) or 'none'} had a significant share of the "
            "model after family-wise correction" + (f": {named(found)}." if found else ".")
        )
    return " ".join(sentences)


def _clusters(summary: dict[str, Any], word: str) -> str:
    if "n_clusters" not in summary:
        return ""
    if not summary["n_clusters"]:
        return f"No cluster of weights is significant at p ≤ {LEVEL}, after family-wise correction."
    size, contrasts = counted(summary["significant"]["p_cluster"], word), _n_contrasts(summary)
    over = f", summed over the {contrasts} contrasts" * (contrasts > 1)
    return (
        f"The model relies on {counted(summary['n_clusters'], 'clusters')} of {size} in all{over} "
        f"(p ≤ {LEVEL}, family-wise). A cluster's p-value says that the effect is somewhere in it. It does "
        "not say that it is everywhere in it, or where it ends."
    )


def _counts(summary: dict[str, Any], *tests: str) -> dict[str, int]:
    """Of the single features that these tests found, by correction."""
    counts = summary["significant"].items()
    return {stat: count for stat, count in counts if split_stat(stat)[0] in tests and stat != "p_cluster"}


def _found(counts: dict[str, int]) -> str:
    return listed([f"{count:,} after {correction_name(stat)}" for stat, count in counts.items()])


def _other_test(summary: dict[str, Any], test: str, word: str) -> str:
    found = _found(_counts(summary, test))
    if test != "association":
        return f"{stat_name(test)}, {word} significant at p ≤ {LEVEL}: {found}."
    lead = f"Associations with “{summary['target']}”, taken one at a time and with no model,"
    return f"{lead} of {_family(summary, word)}: {found}."


def _weights(summary: dict[str, Any], word: str) -> str:
    settings, counts = summary["settings"], _counts(summary, *WEIGHT_TESTS)
    if not counts:
        if settings["permutations"]:
            return ""
        return f"The {word} have no p-values, since no labels were shuffled. {summary['analytic']['reason']}"
    text = f"Single weights significant at p ≤ {LEVEL}, of {_family(summary, word)}: {_found(counts)}."
    if not any(counts.values()):
        text = (
            f"Of {_family(summary, word)}, no single weight is significant after correction. "
            "That does not show that there is no effect: it may be weak, or spread widely."
        )
    if (modalities := len(summary["modalities"])) > 1:
        text += f" Corrections and counts run over the {modalities} modalities together."
    floor = min(1 / (settings["permutations"] + 1), settings["min_p"] or 1)
    if settings["permutations"] and floor > LEVEL:
        text += f" With {counted(settings['permutations'], 'permutations')}, no p-value can reach {LEVEL}."
    if counts.get("p_fdr", 0) < counts.get("p_fwe", 0) and floor > FINE_P:
        text += (
            f" FDR finds fewer because it needs very small p-values, and these permutations give none below "
            f"{floor:.2g}. Running again with --min-p 1e-5 helps."
        )
    return text
