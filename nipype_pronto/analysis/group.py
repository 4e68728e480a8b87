"""Putting the members' analyses together into one results folder for the group."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.group_maps import write_group_maps
from nipype_pronto.analysis.independence import dependence_cautions
from nipype_pronto.analysis.local import name_regions, tabulate_regions
from nipype_pronto.analysis.members import check_same_classes, member_labels
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.group.shuffles import combine_pvalues, combine_regions, combine_scores, mean_interval
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.local.regions import RegionScores
from nipype_pronto.core.validation.scores import tested_score
from nipype_pronto.errors import InputError, listed
from nipype_pronto.io.results.documents import write_summary
from nipype_pronto.io.results.integrity import check_results
from nipype_pronto.io.results.manifest import load_manifest
from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.saved import MEMBERS_FOLDER, Results
from nipype_pronto.io.study.conditions import NOT_CHOSEN, ROWS_MEET
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import ValidationSettings, flag, pick

OWN_SETTINGS = ("where", "folds", "mask", "atlas", "seed")
"""Members may differ in these."""


@dataclass(frozen=True)
class Member:
    """One member's finished analysis."""

    name: str
    record: TrainingRecord
    results: Results
    region_scores: RegionScores | None = None
    searchlight_dir: str | None = None


def write_group(
    by: str,
    members: Sequence[Member],
    out_dir: Path,
    mesh: Sequence[str] = (),
    notes: Sequence[str] = (),
    command: str | None = None,
    excluded: Sequence[str] = (),
    shared_groups: Sequence[str] = (),
) -> dict[str, Any]:
    """Publish the group's results with a copy of each member's, and return what `results.json` holds.

    `notes`, `excluded` and `shared_groups` are those of `Members`.
    """
    names, summaries = [one.name for one in members], [one.results.summary for one in members]
    check_same_classes(names, [one.record.study for one in members])
    settings, labels = _shared_settings(members) | {"by": by}, member_labels(names)
    cautions = dependence_cautions(by, [one.record.study for one in members], shared_groups)
    tested = pick(
        ValidationSettings, settings | ({"permutations": 0, "min_p": None, "tests": ()} if cautions else {})
    )
    combined, null = _combine(members, tested)
    tables = {"by": _member_columns(by, names, summaries, labels)} | ({"null_scores": null} if null else {})
    content: dict[str, Any] = {
        "by": by,
        "excluded": list(excluded),
        "members": [
            {"name": name, "folder": f"{MEMBERS_FOLDER}/{label}"}
            | {key: own[key] for key in ("n_samples", "n_features", "scores", "score_pvalues", "folds")}
            for name, label, own in zip(names, labels, summaries, strict=True)
        ],
        "n_samples": sum(own["n_samples"] for own in summaries),
        "n_features": max(own["n_features"] for own in summaries),
        "design": _total_design(summaries),
        "machine": summaries[0]["machine"],
        **combined,
        "others": _combine_others(members, tested) if summaries[0]["others"] else None,
        "region_scores": None,
        "cautions": cautions + _merged(names, [own["cautions"] for own in summaries]),
        "settings": settings,
        "command": command,
    }
    if cautions:
        content["design"]["participants"] = None
        for scored in filter(None, (content, content["others"])):
            scored["score_intervals"] = {}
    if members[0].region_scores:
        content["region_scores"], tables["region_scores"] = _combine_regions(members, tested)
    # The note on the --where that chose a member says nothing here.
    own_notes = [[note for note in own["notes"] if f"{ROWS_MEET} --where" not in note] for own in summaries]
    left_out = [row for own in summaries for row in own["left_out"] if row["reason"] != NOT_CHOSEN]
    own_notes = [
        notes + _quality_notes(own["quality"]) for notes, own in zip(own_notes, summaries, strict=True)
    ]
    _remove_members_reports(out_dir)
    with publishing(out_dir) as folder:
        for member, label in zip(members, labels, strict=True):
            check_results(member.results)
            for name in load_manifest(member.results.folder).files["results"]:
                (copy := folder / MEMBERS_FOLDER / label / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(member.results.folder / name, copy)
        for name, columns in tables.items():
            write_table(folder / f"{name}.tsv", columns)
        maps = write_group_maps(members, tested, mesh, folder)
        content |= maps.summary | {"notes": [*notes, *_merged(names, own_notes), *maps.notes]}
        study = replace(members[0].record.study, left_out=tuple(sorted(left_out, key=lambda one: one["row"])))
        return write_summary(folder, "group", study, content)


def _shared_settings(members: Sequence[Member]) -> dict[str, Any]:
    """The settings, with None for one in which the members may differ, and do."""
    settings = [one.results.summary["settings"] for one in members]
    differing = [key for key in settings[0] if any(own.get(key) != settings[0][key] for own in settings)]
    if fixed := [flag(key) for key in differing if key not in OWN_SETTINGS]:
        raise InputError(f"The members were analysed with different {listed(fixed)}. Give all the same.")
    where = [text for text in settings[0]["where"] if all(text in own["where"] for own in settings)]
    return settings[0] | dict.fromkeys(differing) | {"where": where}


def _total_design(summaries: Sequence[dict[str, Any]]) -> dict[str, int | None]:
    counts = {key: [own["design"][key] for own in summaries] for key in summaries[0]["design"]}
    return {key: None if None in values else sum(values) for key, values in counts.items()}


def _combine(
    members: Sequence[Member], settings: ValidationSettings
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """The entries about the cross-validated scores, and their means under the group's shuffles."""
    draws, classes = [], members[0].record.study.samples.classes
    for results in (member.results for member in members):
        null, scores = results.table("null_scores") or {}, results.summary["scores"]
        draws.append({name: _numbers([value, *null.get(name, ())]) for name, value in scores.items()})
    summary, null_means = combine_scores(draws, classes, settings.permutations, settings.seed)
    return summary | _spread([one.results.summary for one in members], classes), null_means


def _combine_others(members: Sequence[Member], settings: ValidationSettings) -> dict[str, Any]:
    """The same for the rows that --train-on leaves to be predicted."""
    entries, classes = (
        [one.results.summary["others"] for one in members],
        members[0].record.study.samples.classes,
    )
    pvalues = _by_score(entries, "score_pvalues") if settings.permutations else {}
    summary = combine_pvalues(_by_score(entries, "scores"), pvalues, classes) | _spread(entries, classes)
    each = [{key: own[key] for key in ("n_samples", "scores", "score_pvalues")} for own in entries]
    return summary | {"n_samples": sum(own["n_samples"] for own in entries), "members": each}


def _spread(entries: Sequence[dict[str, Any]], classes: Sequence[str]) -> dict[str, Any]:
    """How the members' scores vary."""
    scores, pvalues = (
        _by_score(entries, "scores"),
        _by_score(entries, "score_pvalues").get(tested_score(classes)[0]),
    )
    return {
        "score_sds": {name: values.std(ddof=1) for name, values in scores.items()},
        "score_intervals": {name: mean_interval(name, values) for name, values in scores.items()},
        "n_significant_members": None if pvalues is None else int(np.sum(pvalues <= LEVEL)),
    }


def _by_score(entries: Sequence[dict[str, Any]], key: str) -> dict[str, Floats]:
    """The members' `scores` or `score_pvalues`, with NaN for those that lack one."""
    names = dict.fromkeys(name for own in entries for name in own[key])
    return {name: _numbers(own[key].get(name) for own in entries) for name in names}


def _numbers(cells: Iterable[Any]) -> Floats:
    return np.array([np.nan if cell in (None, "n/a") else float(cell) for cell in cells])


def _member_columns(
    by: str, names: Sequence[str], summaries: Sequence[dict[str, Any]], labels: Sequence[str]
) -> dict[str, Any]:
    columns: dict[str, Any] = {key: [own[key] for own in summaries] for key in ("n_samples", "n_features")}
    others = [own["others"] for own in summaries if own["others"]]
    for entries, kind in ((summaries, ""), (others, "other_")):
        for key, prefix in (("scores", kind), ("score_pvalues", f"p_{kind}")):
            columns |= {prefix + name: values for name, values in _by_score(entries, key).items()}
    columns["results"] = [f"{MEMBERS_FOLDER}/{label}" for label in labels]
    return {"member" if by in columns else by: names} | columns


def _combine_regions(
    members: Sequence[Member], settings: ValidationSettings
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The mean scores of the regions that every member has, with their group tests."""
    found = []
    for member in members:
        assert member.region_scores is not None
        named, scored = name_regions(member.record, member.region_scores.regions), member.region_scores
        usable = np.flatnonzero(~np.isnan(scored.tested[0]))
        found.append(({(named[at]["modality"], named[at]["code"]): at for at in usable}, named, scored))
    if not (shared := [key for key in found[0][0] if all(key in places for places, _, _ in found)]):
        raise InputError("No region of the atlas has a score in every member. Check the atlas and the mask.")
    scores = {
        name: [scored.scores[name][:, [places[key] for key in shared]] for places, _, scored in found]
        for name in found[0][2].scores
    }
    rows = [
        found[0][1][found[0][0][key]]
        | {"n_features": round(np.mean([named[places[key]]["n_features"] for places, named, _ in found]))}
        for key in shared
    ]
    tested, chance = tested_score(found[0][2].classes)
    shuffles = settings.permutations, settings.seed
    tests = combine_regions(scores[tested], chance, *shuffles) if settings.permutations else {}
    means = {name: np.mean([own[0] for own in draws], axis=0) for name, draws in scores.items()}
    summary, columns = tabulate_regions(rows, tested, means, tests)
    lacking = {key for places, _, _ in found for key in places} - set(shared)
    return summary | {"n_not_in_all": len(lacking)}, columns


def _quality_notes(quality: dict[str, Any]) -> list[str]:
    """What a member's own report would flag."""
    found = {
        "samples that are far from the rest": quality["outliers"],
        "samples that are nearly alike": quality["near_duplicates"],
        "a covariate that tracks the target": [
            one for one in quality["confounds"] if (one["p"] or 1) <= LEVEL
        ],
    }
    return [
        f"The quality checks found {what}. See each one's own report." for what, some in found.items() if some
    ]


def _merged(names: Sequence[str], remarks: Sequence[Sequence[str]]) -> list[str]:
    """Each of the members' remarks once, with whom it is about."""
    about: dict[str, list[str]] = {}
    for name, own in zip(names, remarks, strict=True):
        for remark in dict.fromkeys(own):
            about.setdefault(remark, []).append(name)
    return [
        f"{'In each' if len(who) == len(names) else listed(who, 5)}: {text}" for text, who in about.items()
    ]


def _remove_members_reports(out_dir: Path) -> None:
    """Reports that were made of an earlier run's members would outlive their results."""
    for folder in out_dir.glob(f"{MEMBERS_FOLDER}/*"):
        if folder.is_dir() and load_manifest(folder).files["added"]:
            with publishing(folder, "added"):
                pass
