"""Studies with no effect, in designs and with options drawn so that every pair of them meets.

An option joins by its declaration in `settings.py`: a switch, its `choices`, or its `examples`, which name
the columns of the simulated table. `benchmarks/calibration.py` runs the whole sweep.
"""

import tempfile
from dataclasses import fields, replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
from analyses import REGRESSORS, analysis_of, chain, infer, smooth_images, validate
from local_null import Person, group_rejections
from scipy.stats import binom, ttest_1samp

from nipype_pronto.analysis.checks import check_overlap
from nipype_pronto.analysis.cohorts import describe_gaps, describe_others
from nipype_pronto.analysis.covariates import LESION_VOLUME, list_covariates
from nipype_pronto.analysis.others import apply_to_others
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.others import stack_modality
from nipype_pronto.core.data.quality import association
from nipype_pronto.core.local.batched_ridge import BatchedRidge
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.core.machines import MACHINES, build_machine
from nipype_pronto.core.model.training import map_permutations
from nipype_pronto.core.preprocessing.averaging import averaging_codes
from nipype_pronto.core.preprocessing.fold import prepare_fold
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError
from nipype_pronto.io.study.reading import control_class, read_study
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import (
    GroupSettings,
    LocalSettings,
    ModelSettings,
    TableSettings,
    TaskSettings,
    ValidationSettings,
    pick,
)

LEVEL = 0.05
PERMUTATIONS = 39
DESIGNS = {
    "size": (32, 12, 60),
    "labels": ("even", "uneven", "three"),
    "scans": ("single", "repeated", "unnamed repeats", "blocks"),
    "sites": ("three", "of four"),
    "images": ("smooth", "sparse", "skewed", "few features", "unequal variance"),
    "atlas": (False, True),
}
NOT_SWEPT = {
    *(
        "target",
        "image",
        "features",
        "classes",
        "categorical",
        "missing",
        "where",
        "join",
    ),  # They only choose the data.
    *("permutations", "seed", "fold_maps", "exact_variances"),
    "tests",  # All of them run in every cell.
}
TESTS = next(one for one in fields(ValidationSettings) if one.name == "tests").metadata["choices"]
SHARES = ("p", "association_p", "analytic_p", "regions", "regions alone")
"""Measured as a share within each study. The rest are whether a study rejects."""
SLOWNESS = {"rvr": 6, "gpc": 4, "logistic": 1.5}
LOCAL = ("per_region", "searchlight", "by")
MEMBERS, SLOW_SPHERES = 6, 4
"""The people of a group, and the spheres of a searchlight that fits them one by one."""
AFFORDABLE = 120
"""Options are added to a cell only while a study costs no more than this many plain folds."""


def option_levels():
    """Each option's values, its default first."""
    levels = {}
    for record in (TableSettings, ModelSettings, ValidationSettings, LocalSettings, GroupSettings):
        for one in fields(record):
            rules = one.metadata
            others = (True,) if rules["kind"] is bool else rules.get("choices", rules.get("examples", ()))
            if one.name not in NOT_SWEPT:
                levels[one.name] = tuple(dict.fromkeys([one.default, *others]))
    return levels | {"machine": tuple(MACHINES)}


FACTORS = DESIGNS | option_levels()
# Few of those cells suit the analytic formula, so it has more of its own.
ANALYTIC_FACTORS = {name: levels[:1] for name, levels in FACTORS.items()} | {
    **{name: FACTORS[name] for name in ("size", "labels", "confounds", "strata", "normalise", "average")},
    "images": ("wide", "wide, unequal variance"),
    "scans": ("single", "repeated"),
    "scale": ("none", "sd"),
    "folds": (3,),
}
DEFAULTS = {name: levels[0] for name, levels in FACTORS.items()}


def simulate(cell, rng):
    """Images and table columns. Both depend on each thing that the cell's options allow for, and no other."""
    n, regression = cell["size"] * (2 if cell["train_on"] else 1), cell["machine"] in REGRESSORS
    named = {*cell["confounds"], *cell["ipw"], *cell["strata"], cell["harmonise"]}
    in_runs = cell["scans"] == "blocks"
    unit = np.arange(n)  # A person, or an fMRI block.
    family = unit // 2 if cell["groups"] and not in_runs else unit
    pair = family // 2
    site = pair % 3 if cell["sites"] == "three" else pair // 2
    site = unit // 4 % 3 if in_runs else site
    age = rng.normal(size=n)[family]
    lean = ("age" in named) * age + ("site" in named) * rng.normal(size=n)[site]
    latent = lean + rng.normal(size=n)[family]
    if regression:
        shapes = {
            "even": latent,
            "uneven": np.exp(latent / latent.std()),
            "three": np.digitize(latent, [-1, 1]),
        }
        label = shapes[cell["labels"]] + 0.0
    elif "pair" in named and cell["labels"] == "even":
        label = (latent > latent[np.minimum(unit ^ (2 if family.max() < n - 1 else 1), n - 1)]).astype(int)
    else:
        cuts = {"even": [0.5], "uneven": [0.72], "three": [1 / 3, 2 / 3]}[cell["labels"]]
        label = np.digitize(latent, np.quantile(latent, cuts), right=True)

    rows = np.repeat(unit, {"single": 1, "blocks": 3}.get(cell["scans"], 0) or rng.integers(1, 3, n))
    p = {"few features": 16, "wide": 4000, "wide, unequal variance": 4000}.get(cell["images"], 320)
    X = smooth_images(rng, n, p)[rows]
    if in_runs:
        X += smooth_images(rng, len(rows), p)
    elif cell["scans"] != "single":
        X += 0.3 * smooth_images(rng, len(rows), p)
    quality = np.where(rng.random(n) < 0.3, 0.2, 1.0)
    if cell["sample_weights"]:
        X[:, : p // 2] /= np.sqrt(quality[rows, None])
    if "unequal variance" in cell["images"]:
        X *= 1 + 0.5 * (label > np.median(label))[rows, None]
    if cell["harmonise"]:
        X *= np.exp(0.3 * rng.normal(size=(n, 1)) + 0.15 * smooth_images(rng, n, p))[site[rows]]
    for name, codes in (("site", site), ("pair", pair), ("family", family)):
        if name in named or name == cell["groups"]:
            X += 0.6 * smooth_images(rng, n, p)[codes[rows]]
    X += ("age" in named) * 0.5 * np.outer(age[rows], smooth_images(rng, 1, p))
    if cell["images"] == "sparse":
        X = (np.quantile(X, 0.85) < X).astype(float)
    if cell["images"] == "skewed":
        X = np.maximum(X - np.quantile(X, 0.7), 0)

    columns = {
        "label": label if regression else np.array(list("abc"))[label],
        "age": age,
        "site": np.char.add("site", site.astype(str)),
        "pair": pair,
        "family": unit // 4 if in_runs else family,
        "quality": quality,
        "sex": np.array(list("fm"))[rng.permutation(n) % 2],
    }
    if cell["train_on"]:
        # Patients have higher labels, and some share a family or a run with a control.
        patient = latent + 2 * latent.std() * rng.normal(size=n)[pair] + rng.normal(size=n)
        patient = patient[unit // 4 * 4] if in_runs else patient
        columns["cohort"] = np.where(patient > np.median(patient), "patient", "control")
    if cell["scans"] != "unnamed repeats":
        columns["participant_id"] = unit // 4 if in_runs else unit
    columns = {name: values[rows] for name, values in columns.items()}
    return X, columns | {"one": np.arange(len(rows))}, rows if in_runs else None


def read(cell, rng):
    """The images, and the study as the table reader gives it."""
    X, columns, blocks = simulate(cell, rng)
    coded = [name for name in ("site",) if name in (*cell["confounds"], *cell["ipw"])]
    with tempfile.TemporaryDirectory() as folder:
        write_table(table := Path(folder, "samples.tsv"), columns)
        study = read_study(
            table,
            pick(TableSettings, cell | {"target": "label", "features": ["one"], "categorical": coded}),
            TaskSettings(),
            regression=cell["machine"] in REGRESSORS,
            fold_column=pick(ValidationSettings, cell).fold_column,
            controls=cell["controls"],
        )
    trained = columns["cohort"] == "control" if cell["train_on"] else np.ones(len(X), bool)
    if blocks is not None:
        study = replace(study, samples=replace(study.samples, blocks=combine(blocks[trained])))
    if blocks is not None and study.others:
        samples = replace(study.others.samples, blocks=combine(blocks[~trained]))
        study = replace(study, others=replace(study.others, samples=samples))
    return X[trained], X[~trained], study


def analyse(cell, seed):
    return _analysis(cell, *read(cell, np.random.default_rng(seed)))


def _analysis(cell, X, _, study):
    regions = np.digitize(np.arange(X.shape[1]), X.shape[1] * np.array([1, 2, 4, 8]) // 16)
    return analysis_of(
        X,
        study.samples,
        regions if cell["atlas"] else None,
        control_class(study, cell["controls"]),
        chain(X.shape[1]),
        **vars(pick(ModelSettings, cell)),
    ).with_options(min_overlap=cell["min_overlap"])


def rejections(analysis, cell, seed):
    """Every kind of p-value: whether it rejects, or the share that do."""
    result = infer(analysis, PERMUTATIONS, seed=seed, min_p=cell["min_p"], tests=TESTS)
    maps, found = result.maps, {}
    # Groups that differ in variance can truly be told apart, so their scores and regions are no null cases.
    if same_variance := "unequal variance" not in cell["images"]:
        tested = validate(analysis, PERMUTATIONS, seed, folds=cell["folds"], repeats=cell["repeats"])
        found = {name: p <= LEVEL for name, p in tested.pvalues.items()}
    for covariate in () if cell["groups"] else list_covariates(analysis, None):
        # Lesion volume is the one covariate that the labels do not lean on.
        if covariate.name == LESION_VOLUME and not (
            cell["confounds"] or cell["ipw"] or cell["strata"] or cell["harmonise"]
        ):
            found["covariate"] = association(analysis.samples, covariate)[1] <= LEVEL
    for stat, p in maps.items():
        if "p" in stat.split("_"):
            found[stat] = np.mean(p[:, analysis.testable] <= LEVEL) if stat in SHARES else p.min() <= LEVEL
    if result.regions and same_variance:
        found["regions"] = np.mean(result.regions["p"] <= LEVEL)
        found["regions, family-wise"] = result.regions["p_fwe"].min() <= LEVEL
    return found


def rejections_in_others(analysis, cell, seed):
    """The same for the rows that --train-on leaves out: their scores, and their gap against the controls'."""
    X, other_X, study = read(cell, np.random.default_rng(seed))
    analysis = analysis.with_options(seed=seed[-1], folds=cell["folds"], repeats=cell["repeats"])
    raw = _analysis(cell | {"average": "none"}, X, other_X, study)
    folds = make_folds(analysis.samples, analysis.validation)
    stacked = [stack_modality(one, other_X - one.features.mean) for one in raw.modalities]
    averaged = averaging_codes(raw.samples, cell["average"])
    others = apply_to_others(analysis, folds, study.others, stacked, averaged)
    pvalues = describe_others(analysis.with_options(permutations=PERMUTATIONS), others)["score_pvalues"]
    found = {
        f"{name} of other rows": p for name, p in pvalues.items() if "unequal variance" not in cell["images"]
    }
    if not analysis.samples.classes:
        found["gap"] = describe_gaps("id", analysis, others)[0]["comparisons"][0]["p"]
    return {name: p <= LEVEL for name, p in found.items()}


def local_rejections(analysis, cell, seed):
    """The same for regions and spheres alone, and for a group of such studies."""
    if not any(cell[name] for name in LOCAL):
        return {}
    others = [analyse(cell, (*seed, member)) for member in range(1, MEMBERS if cell["by"] else 1)]
    settings = {name: cell[name] for name in ("folds", "repeats")} | {"tests": TESTS, "seed": seed[-1]}
    analyses = [one.with_options(permutations=PERMUTATIONS, **settings) for one in (analysis, *others)]
    count = len(analysis.testable) if BatchedRidge.applies(analysis) else SLOW_SPHERES
    row = Structure(np.arange(count)[:, None] * np.array([1.0, 0, 0]), np.arange(count))
    people = [
        Person.analyse(one, cell["per_region"], row, cell["searchlight"], bool(others)) for one in analyses
    ]
    return people[0].rejections() | (group_rejections(people, analyses[0]) if others else {})


def run_studies(cell, seeds):
    """Each measure's values over the studies. One that the product refuses makes no claim."""
    values = {}
    for seed in seeds:
        try:
            found = rejections(analysis := analyse(cell, seed), cell, seed[-1])
            found |= rejections_in_others(analysis, cell, seed) if cell["train_on"] else {}
            found |= local_rejections(analysis, cell, seed)
            for name, value in found.items():
                values.setdefault(name, []).append(float(value))
        except InputError:
            continue
    return values


def surprise(name, values):
    """How often a test that holds its level would give a rate this high."""
    if name not in SHARES:
        return binom.sf(sum(values) - 1, len(values), LEVEL)
    # The analytic map is an approximation, which its check holds to 6.5%.
    limit = 0.065 if name.startswith("analytic") else LEVEL
    return ttest_1samp(values, limit, alternative="greater").pvalue if np.ptp(values) > 0 else 1.0


def examine(cell, number, n_studies):
    """A cell's measures, and those of five times as many new studies if any of them looks too high."""
    first = run_studies(cell, [(number, study) for study in range(n_studies)])
    suspects = [name for name, values in first.items() if surprise(name, values) < 0.02]
    second = run_studies(cell, [(number, n_studies + study) for study in range(5 * n_studies) if suspects])
    return first, {name: second[name] for name in suspects if name in second}


def failures(followed_up):
    """The rates that are still too high in the new studies."""
    return {name: np.mean(values) for name, values in followed_up.items() if surprise(name, values) < 0.002}


def cost(cell):
    """Roughly, a study's time in plain folds."""
    n_folds = {None: 10, "loo": cell["size"], "site": 3 if cell["sites"] == "three" else cell["size"] // 4}
    fits = 2 + n_folds.get(cell["folds"], cell["folds"]) * cell["repeats"] + 5 * bool(cell["min_p"])
    fits *= (
        SLOWNESS.get(cell["machine"], 1) * (8 if cell["mkl"] else 1) * (12 if cell["controls"] == "a" else 1)
    )
    fits *= (1 + 3 * cell["per_region"] + 3 * bool(cell["searchlight"])) * (MEMBERS if cell["by"] else 1)
    fits *= (3 if cell["adapt"] else 1) * (1.5 if cell["train_on"] else 1)
    return fits * (1 + cell["tune"] * (30 if cell["mkl"] else 10))


def is_possible(cell):
    """Whether the product takes the combination, and it is one that means something."""
    if ((cell["mkl"] or cell["per_region"]) and not cell["atlas"]) or (cell["scale"] == "controls") != bool(
        cell["controls"]
    ):
        return False
    if "unequal variance" in cell["images"] and any(cell[name] for name in LOCAL):
        return False  # Their scores are no null cases.
    if cell["scans"] == "unnamed repeats" and cell["images"] == "few features":
        return False  # So few features identify nobody.
    try:
        build_machine(pick(ModelSettings, cell))
        check_overlap(analysis := analyse(cell, 0))
        train = np.flatnonzero(make_folds(analysis.samples, pick(ValidationSettings, cell)).of_sample[0])
        prepare_fold(analysis, train, train[:0], analysis.samples.target)
    except InputError:
        return False
    return map_permutations(analysis).distinct > PERMUTATIONS and analysis.testable.mean() > 0.1


def pairs_of(cell):
    return set(combinations(cell.items(), 2))


def all_pairs(factors):
    by_factor = [[(name, level) for level in levels] for name, levels in factors.items()]
    return [pair for one, other in combinations(by_factor, 2) for pair in product(one, other)]


def draw_cells(seed=0, factors=FACTORS, affordable=AFFORDABLE):
    """Yield cells until every pair of levels that can meet has met."""
    rng, pairs = np.random.default_rng(seed), all_pairs(factors)
    unmet = set(pairs)
    for index in rng.permutation(len(pairs)):
        if pairs[index] not in unmet or not (cell := _cell_with(dict(pairs[index]), factors)):
            continue
        for name in rng.permutation([name for name in factors if name not in dict(pairs[index])]).tolist():
            rivals = [cell | {name: factors[name][at]} for at in rng.permutation(len(factors[name]))]
            rivals.sort(key=lambda one: -len(pairs_of(one) & unmet))
            limit = max(affordable, cost(cell))
            fitting = (one for one in rivals if one == cell or (cost(one) <= limit and is_possible(one)))
            cell = next(fitting, cell)
        unmet -= pairs_of(cell)
        yield cell


def _cell_with(levels, factors):
    """A cheap cell that has these levels and whatever they need, if there is one."""
    needs = {"atlas": True, "folds": 3} if levels.get("mkl") else {}
    needs |= {"atlas": True} if levels.get("per_region") else {}
    needs |= {"folds": 3} if any(map(levels.get, LOCAL)) else {}
    needs |= {"images": "sparse"} if levels.get("min_overlap") else {}
    needs |= {"scale": "controls"} if levels.get("controls") else {}
    needs |= {"controls": "sex=f"} if levels.get("scale") == "controls" else {}
    for scans, size, machine in product(("single", "blocks"), (32, 60), factors["machine"]):
        cell = (
            {name: some[0] for name, some in factors.items()}
            | needs
            | {"scans": scans, "size": size, "machine": machine}
            | levels
        )
        if is_possible(cell):
            return cell
    return None


def describe(cell):
    return ", ".join(f"{name}={value}" for name, value in cell.items() if value != DEFAULTS[name])
