"""What the terminal and the opening summary say of a group."""

from collections.abc import Iterator
from typing import Any

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.validation.scores import tested_score
from nipype_pronto.report.text.local import local_sentences, local_tiles, score_words
from nipype_pronto.report.text.names import correction_name, counted, listed, number, score


def member_noun(summary: dict[str, Any]) -> str:
    """Such as "participants"."""
    each_is_one = summary["design"]["participants"] == len(summary["members"])
    return "participants" if each_is_one else f"values of “{summary['by']}”"


def group_sentences(summary: dict[str, Any], scored: dict[str, Any]) -> Iterator[str]:
    """How general the effect is, for the summary's own scores or for those of its `others`."""
    if scored["n_significant_members"] is not None:
        count = scored["n_significant_members"] or "none"
        everyone = f"{len(summary['members'])} {member_noun(summary)}"
        yield f"Of the {everyone}, {count} had p ≤ {LEVEL} on their own."
    if not (found := scored["prevalence"]):
        return
    worst = f"The lowest {score_words(found['score'])} was {score(found['score'], found['worst_score'])}"
    if found["at_least"] < 0.01:
        yield f"{worst}, which gives no lower bound on the share of the population that has the effect."
    else:
        yield (
            f"{worst}. With 95% confidence, at least {int(100 * found['at_least'])}% of the population has "
            f"the effect (p = {number(found['p_majority'])} against at most half)."
        )


def group_overview(summary: dict[str, Any]) -> dict[str, Any]:
    """As `overview`."""
    name, chance = tested_score(summary["classes"])
    target, count = summary["target"], len(summary["members"])
    p, value = summary["score_pvalues"].get(name), score(name, summary["scores"][name])
    ends = " to ".join(score(name, end) for end in summary["score_intervals"].get(name, ()))
    tiles = [
        (f"Mean {score_words(name)}", value, ends and f"95% interval {ends}"),
        ("Chance level", score(name, chance) if chance else "0", "for a model that knows nothing"),
    ]
    first = f"Each of the {count} {member_noun(summary)} had a model of its own."
    if excluded := summary["excluded"]:
        first += f" {len(excluded):,} more in the table {'was' if len(excluded) == 1 else 'were'} left out."
    if p is not None:
        tiles.append(
            ("p-value", number(p), f"from {counted(summary['settings']['permutations'], 'shuffles')}")
        )
        first += " A small p-value of their mean score says that some have an effect, and not that all do."
    paragraphs = [" ".join([first, *group_sentences(summary, summary)])]
    if (others := summary["others"]) and others["scores"]:
        tested = f" (p = {number(others['score_pvalues'][name])})" if others["score_pvalues"] else ""
        sentence = (
            f"Those scores are within “{summary['settings']['train_on']}”. On the other samples, the mean "
            f"{score_words(name)} was {score(name, others['scores'][name])}{tested}."
        )
        paragraphs.append(" ".join([sentence, *group_sentences(summary, others)]))
    paragraphs += [*local_sentences(summary), *_weights(summary)]
    return {
        "headline": _headline(summary, p, target),
        "tiles": tiles + local_tiles(summary),
        "paragraphs": paragraphs,
    }


def _headline(summary: dict[str, Any], p: float | None, target: str) -> str:
    model = "The whole-brain models" if summary["region_scores"] or summary["searchlight"] else "The models"
    if p is None:
        return f"The group's prediction of “{target}” was not tested against chance."
    if p > LEVEL:
        return f"There is no clear evidence that {model.lower()} predict “{target}” better than chance."
    return f"{model} predict “{target}” better than chance, on average."


def _weights(summary: dict[str, Any]) -> Iterator[str]:
    counts = {stat: count for stat, count in summary["significant"].items() if stat.startswith("p_")}
    if any(counts.values()):
        found = listed([f"{count:,} after {correction_name(stat)}" for stat, count in counts.items()])
        yield f"Features whose weights share a sign across the group, at p ≤ {LEVEL}: {found}."
    elif counts:
        yield "No weight has a significant sign across the group, as is usual where patterns are personal."
