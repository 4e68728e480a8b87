"""The group's maps: the members' means, and their tests, on the features that all of them have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nipype_pronto.analysis.cluster_table import (
    OF_SEARCHLIGHT,
    OF_WEIGHTS,
    cluster_rows,
    write_searchlight_clusters,
)
from nipype_pronto.analysis.local import SEARCHLIGHT_DRAWS
from nipype_pronto.analysis.results import write_modalities
from nipype_pronto.core.analysis import consecutive_slices
from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.data.blocks import MapResults
from nipype_pronto.core.data.modalities import Regions
from nipype_pronto.core.group.maps import GroupMaps
from nipype_pronto.core.inference.corrections import count_significant
from nipype_pronto.core.inference.neighbours import Neighbours
from nipype_pronto.errors import listed
from nipype_pronto.io.results.clusters import write_clusters
from nipype_pronto.io.results.maps import Contrasts, contrasts, whole_contrast, write_maps
from nipype_pronto.io.spaces import Space
from nipype_pronto.io.spaces.mesh import read_meshes
from nipype_pronto.settings import ValidationSettings

if TYPE_CHECKING:
    from nipype_pronto.analysis.group import Member

FEWEST_TO_FLIP = 6
"""With fewer members, no flip of their signs is as rare as 0.05."""


@dataclass(frozen=True)
class SharedFeatures:
    """The features of one modality that every member has."""

    name: str
    space: Space
    indices: Ints
    """(p,) ascending positions in the space."""
    regions: Regions | None
    codes: Sequence[int]
    """The atlas's own number for each region."""


def write_group_maps(
    members: Sequence["Member"], settings: ValidationSettings, mesh: Sequence[str], folder: Path
) -> MapResults:
    """Write the maps and their clusters. What is returned has the entries of `results.json`, and notes."""
    shared, study = _shared_features(members), members[0].record.study
    summary: dict[str, Any] = {"modalities": [], "maps": [], "significant": {}, "searchlight": None}
    if not shared:
        note = "There are no group maps, since the members' features are not in one space, or share none."
        return MapResults(summary=summary, notes=[note])
    meshes, notes = read_meshes(mesh), []
    kept = [one.name for one in shared]
    if apart := [one.name for one in members[0].record.kernels.stores if one.name not in kept]:
        notes.append(f"There are no group maps of {listed(apart)}, which the members lack in one space.")
    slices = consecutive_slices([len(one.indices) for one in shared])
    contacts = [one.space.contacts(one.indices, meshes) for one in shared]
    tests = GroupMaps(Neighbours(contacts, slices), settings)

    def written(results: MapResults, about: Contrasts, stats: dict[str, str]) -> list[dict[str, Any]] | None:
        """Write the maps, and return the rows of any clusters."""
        summary["maps"] += (maps := write_maps(about, shared, results.maps, folder))
        summary["significant"] |= count_significant(results.maps)
        if (clusters := results.summary.get("clusters")) is None:
            return None
        return cluster_rows(clusters, stats, maps, folder, shared, [one.regions for one in shared])

    weights = MapResults(
        {stat: _mean_direction(_read(members, shared, stat)) for stat in ("weight", "pattern")}
    )
    if settings.permutations and len(members) < FEWEST_TO_FLIP:
        notes.append(f"The group's weights are not tested, which takes {FEWEST_TO_FLIP} members or more.")
    elif settings.permutations and all(one.results.records("z") for one in members):
        weights |= tests.of_weights(_read(members, shared, "z"))
    if (rows := written(weights, contrasts(study), OF_WEIGHTS)) is not None:
        summary["n_clusters"] = len(rows)
        write_clusters(rows, folder)

    if members[0].searchlight_dir and (searchlight := _searchlight(members, shared, tests)):
        summary["searchlight"] = searchlight.summary["searchlight"]
        if (rows := written(searchlight, whole_contrast(study), OF_SEARCHLIGHT)) is not None:
            summary["searchlight"]["n_clusters"] = len(rows)
            write_searchlight_clusters(rows, folder)
    summary["modalities"] = _write_modalities(members, shared, folder)
    return MapResults(summary=summary, notes=notes)


def _shared_features(members: Sequence["Member"]) -> list[SharedFeatures]:
    shared, first = [], members[0].record.kernels
    for index, (store, regions) in enumerate(zip(first.stores, first.regions, strict=True)):
        stores = [one.record.kernels.stores[index] for one in members]
        indices = reduce(partial(np.intersect1d, assume_unique=True), (one.indices for one in stores))
        if len(indices) and all(store.space.matches(one.space) for one in stores):
            own = regions and replace(
                regions, of_feature=regions.of_feature[store.indices.searchsorted(indices)]
            )
            shared.append(SharedFeatures(store.name, store.space, indices, own, first.codes[index]))
    return shared


def _read(members: Sequence["Member"], shared: Sequence[SharedFeatures], stat: str) -> Floats:
    """(members, C, P) maps."""

    def maps(member: "Member", one: SharedFeatures) -> list[Floats]:
        records = member.results.records(stat, modality=one.name)
        return [member.results.read(record)[one.indices].astype(np.float32) for record in records]

    return np.array([np.hstack([maps(member, one) for one in shared]) for member in members])


def _mean_direction(maps: Floats) -> Floats:
    """(C, P): the mean of the members' maps, each with a root mean square of 1, so that all count alike."""
    sizes = np.sqrt(np.mean(np.square(maps, dtype=np.float64), axis=2, keepdims=True))
    return np.mean(maps * reciprocal(sizes), axis=0)


def _searchlight(
    members: Sequence["Member"], shared: Sequence[SharedFeatures], tests: GroupMaps
) -> MapResults | None:
    """None if no shared feature is the centre of a sphere."""
    draws = [np.asarray(np.load(Path(str(one.searchlight_dir), SEARCHLIGHT_DRAWS), "r")) for one in members]
    columns, described = (
        [_columns(one, shared) for one in members],
        [one.results.summary["searchlight"] for one in members],
    )
    mean = np.array([own[0, at] for own, at in zip(draws, columns, strict=True)], np.float64).mean(axis=0)
    if np.isnan(mean).all():
        return None
    results = MapResults()
    if tests.settings.permutations:
        results = tests.of_searchlights(draws, columns, described[0]["chance"])
    maps = {"searchlight": mean[None]} | {f"searchlight_{stat}": one for stat, one in results.maps.items()}
    summary = {key: described[0][key] for key in ("radius", "score", "chance", "batched")} | {
        "n_spheres": np.sum(~np.isnan(mean)),
        "median_size": np.median([own["median_size"] for own in described]),
        "largest_size": max(own["largest_size"] for own in described),
        "best": np.nanmax(mean),
    }
    return MapResults(maps, summary=results.summary | {"searchlight": summary})


def _columns(member: "Member", shared: Sequence[SharedFeatures]) -> Ints:
    """Where the shared features are among all of a member's."""
    stores = member.record.kernels.stores
    slices = consecutive_slices([len(store.indices) for store in stores])
    pairs = ((store, at, one) for store, at in zip(stores, slices, strict=True) for one in shared)
    return np.concatenate(
        [
            at.start + store.indices.searchsorted(one.indices)
            for store, at, one in pairs
            if one.name == store.name
        ]
    )


def _write_modalities(
    members: Sequence["Member"], shared: Sequence[SharedFeatures], folder: Path
) -> list[dict[str, Any]]:
    records, vectors = [], []
    for one in shared:
        stores = (
            store for member in members for store in member.record.kernels.stores if store.name == one.name
        )
        mean = np.mean([store.mean[store.indices.searchsorted(one.indices)] for store in stores], axis=0)
        records.append({"name": one.name, "kind": one.space.kind, "n_features": len(one.indices)})
        vectors.append({"mask": np.ones(len(mean), np.uint8), "mean": mean.astype(np.float32)})
    return write_modalities(records, vectors, shared, [(one.regions, one.codes) for one in shared], folder)
