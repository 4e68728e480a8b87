"""Whole analyses: against the baseline script, and each feature through each interface against its peer."""

import json
import shutil
from functools import cache, partial

import nibabel as nb
import numpy as np
import pandas as pd
import peers
from harness import CORES, HERE, best, heading, process, quickest, row, timed
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from sklearn.metrics import balanced_accuracy_score, r2_score

from nipype_pronto.analysis import steps
from nipype_pronto.estimators import KernelClassifier, KernelRegressor

PERMUTATIONS = 1000
LONG_SECONDS = 25
"""Past this the interfaces differ by noise alone, and only the command is timed."""
AGE = {"target": "age"}
AS_THE_PEERS = {"tests": ["voxel"]}
# Name, options, peer, and whether it is also run on the large study.
CASES = [
    ("svm", {}, "SVC", True),
    ("soft margin", {"cost": None}, "SVC, soft", True),
    ("unbalanced 1:4, weighted", {"target": "rare", "class_weight": "balanced"}, "SVC, weighted", False),
    ("three classes", {"target": "band"}, "SVC, per class", False),
    ("leave-one-out", {"folds": "loo"}, "SVC", False),
    ("normalised", {"normalise": True}, "SVC", False),
    ("confounds", {"confounds": ["age"]}, "SVC", False),
    ("scaled by SD", {"scale": "sd"}, "SVC", False),
    ("tuned svm", {"tune": True}, "SVC, grid", True),
    ("200 voxels", {"mask": "few.nii.gz", "scale": "sd", "cost": 1.0}, "SVC, C = 1", True),
    ("krr", AGE | {"machine": "krr"}, "KernelRidge", True),
    ("krr", AGE | {"machine": "krr"}, "himalaya", True),
    ("svr", AGE | {"machine": "svr"}, "SVR", False),
    ("logistic", {"machine": "logistic"}, "LogisticRegression", False),
    ("gpc", {"machine": "gpc"}, "GaussianProcessClassifier", False),
    ("gpr", AGE | {"machine": "gpr"}, "GaussianProcessRegressor", False),
    ("rvr", AGE | {"machine": "rvr"}, "ARDRegression", False),
]


def ours(study, way="command", most=3, **options):
    """The cost of an analysis of the study. Its results are left in `study / "out/results"`."""
    options = {"table": "samples.tsv", "target": "group", "mask": "mask.nii.gz"} | options
    options |= {name: str(study / options[name]) for name in ("table", "mask")}

    def measure():
        shutil.rmtree(study / "out", ignore_errors=True)
        return process(HERE / "ways.py", way, study / "out", json.dumps(options))

    return best(measure, seconds=25 if most > 3 else 8, most=most)


def summary(study):
    return json.loads((study / "out/results/results.json").read_text())


def against_the_baseline(studies):
    heading(
        "The main job",
        "Subjects",
        "Permutations",
        "Command, s",
        "Peak MB",
        "Baseline, s",
        "Peak MB",
        "Times faster",
    )
    for n, study in studies.items():
        for count in (0, PERMUTATIONS):
            mine = ours(study, permutations=count, most=5, **AS_THE_PEERS)
            theirs = best(
                lambda count=count, study=study: process(HERE / "baseline.py", study, study / "out", count),
                40,
                5,
            )
            row(
                n,
                count,
                mine.seconds,
                mine.megabytes,
                theirs.seconds,
                theirs.megabytes,
                theirs.seconds / mine.seconds,
            )


def every_test(studies):
    heading("The tests of the maps", "Subjects", "Tests", "Seconds", "Peak MB", "Against `voxel`")
    for n, study in studies.items():
        costs = {
            "`voxel`": ours(study, most=4, **AS_THE_PEERS),
            "default": ours(study, most=4),
            "`tfce`": ours(study, most=4, tests=["tfce"]),
        }
        for name, cost in costs.items():
            row(n, name, cost.seconds, cost.megabytes, cost.seconds / costs["`voxel`"].seconds)
        seconds = nilearn_tfce(study)
        row(n, "nilearn's TFCE", seconds, "", f"{seconds / costs['`tfce`'].seconds:.0f} times ours")


def nilearn_tfce(study, few=6):
    """The seconds for all permutations on both cores, from the cost of a few more on one."""
    table = pd.read_csv(study / "samples.tsv", sep="\t")
    masker = NiftiMasker(study / "mask.nii.gz", standardize=None).fit()
    X = peers.read_images([study / name for name in table.image], study / "mask.nii.gz")
    y = (table.group == "patient").to_numpy(float)[:, None]
    short, long = (
        timed(partial(permuted_ols, y, X, n_perm=count, tfce=True, masker=masker))[0]
        for count in (2, 2 + few)
    )
    return (long - short) / few * PERMUTATIONS / CORES


def extend(study):
    """Add other targets to the table, and a mask with fewer voxels than there are subjects."""
    table = pd.read_csv(study / "samples.tsv", sep="\t")
    table["rare"] = np.where((table.group == "patient") & (table.index % 10 < 4), "patient", "other")
    table["band"] = pd.qcut(table.age, 3, ["a", "b", "c"]).astype(str)
    table.to_csv(study / "more.tsv", sep="\t", index=False)
    mask = nb.load(study / "mask.nii.gz")
    few = np.zeros(mask.shape, "u1")
    few.flat[np.random.default_rng(0).choice(np.flatnonzero(mask.dataobj), 200, replace=False)] = 1
    nb.save(nb.Nifti1Image(few, mask.affine), study / "few.nii.gz")
    return table


def every_feature(studies, words):
    heading(
        "Each feature through each interface",
        *(
            "Analysis",
            "Subjects",
            "Command, s",
            "Workflow, s",
            "Interfaces, s",
            "Peer, s",
            "Times faster, at least",
        ),
        *("Estimator, s", "Times faster", "Fits alone, times faster", "Peer", "Score, ours / peer's"),
    )
    start = best(lambda: process("-c", "import nibabel, sklearn.svm, sklearn.model_selection")).seconds
    for n, study in studies.items():
        table = extend(study)

        @cache
        def read(mask, study=study, table=table):
            seconds, X = timed(peers.read_images, [study / name for name in table.image], study / mask)
            X -= X.mean(axis=0)
            return start + seconds, X, quickest(peers.permutation_maps, X, PERMUTATIONS + 1)

        for name, options, peer, also_large in CASES:
            if any(word in name for word in words) and (also_large or n == min(studies)):
                feature(study, table, name, options, peer, *read(options.get("mask", "mask.nii.gz")))


def feature(study, table, name, options, peer, reading, X, mapping):
    options = options | AS_THE_PEERS
    if "cost" in options:
        options = options | {"cost": float(1 / X.var(axis=0).sum())}
    ways = [ours(study, most=1, table="more.tsv", **options).seconds]
    score = next(iter(summary(study)["scores"].values()))
    folds = pd.read_csv(study / "out/results/predictions.tsv", sep="\t").fold.to_numpy()
    regression, age = options.get("target") == "age", table.age.to_numpy()
    y = age if regression else pd.factorize(table[options.get("target", "group")])[0]

    kernels, fits, predicted = peers.cross_validation(peer, X, y, folds, options, age, PERMUTATIONS)
    computing = (
        kernels + fits * (1 + 1 / len(set(folds))) + mapping * (3 if "band" in options.values() else 1)
    )
    their_score = (r2_score if regression else balanced_accuracy_score)(y, predicted)

    settings = {key: options[key] for key in options.keys() - {"target", "folds", "confounds", "mask"}}
    model = (KernelRegressor if regression else KernelClassifier)(permutations=PERMUTATIONS, **settings)
    confounds = age if "confounds" in options else None
    analysis = model._analyse(X, y, None, None, confounds, None, {}, folds)[0]
    alone = timed(steps.cross_validate, analysis.with_options(permutations=PERMUTATIONS))[0]
    others = [""] * 4
    if ways[0] < LONG_SECONDS:
        ways += [
            ours(study, way, 1, table="more.tsv", **options).seconds for way in ("workflow", "interfaces")
        ]
        estimator = timed(lambda: model.cross_validate(X, y, folds=folds, confounds=confounds))[0]
        estimator += timed(lambda: model.fit(X, y, confounds=confounds))[0]
        others = [*ways[1:], estimator, computing / estimator]
    row(
        *(
            name,
            len(y),
            ways[0],
            *others[:2],
            reading + computing,
            (reading + computing) / max(ways),
            *others[2:],
        ),
        *(
            (fits + kernels * ("scale" in options)) / alone,
            peer.split(",")[0],
            f"{score:.2f} / {their_score:.2f}",
        ),
    )
