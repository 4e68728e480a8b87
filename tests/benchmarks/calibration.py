"""False-positive rates on studies with no effect. Prints Markdown tables, and fails if a rate is too high.

usage: python tests/benchmarks/calibration.py [--studies N] [--seed N] [--cells I...] [--options NAME...]

The real data need NIPYPE_PRONTO_TEST_DATA.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
import null_sweep as sweep
from analyses import analysis_of, samples_of

from nipype_pronto.core.parallel import limit_threads
from nipype_pronto.io.spaces.contacts import voxel_faces

DATA = Path(os.environ.get("NIPYPE_PRONTO_TEST_DATA", "/nonexistent"))
REAL = {"reappraisal": 1 / 2, "haxby": 1 / 2, "stroke": 1 / 6, "morphometry": 1 / 2}
"""Each set's share of the positive class."""


def real(name):
    """Samples by features, and the features' contacts."""
    if name == "morphometry":
        return pd.read_csv(DATA / "morphometry/fcon1000.csv").filter(like="thickness").to_numpy()[:150], None
    if name == "reappraisal":
        volumes = np.array(
            [nb.load(path).get_fdata()[..., 0] for path in sorted((DATA / name).glob("*.img"))]
        )
    elif name == "stroke":
        paths = sorted((DATA / "stroke/lesions").glob("*.nii.gz"))[:120]
        volumes = np.array([np.asarray(nb.load(path).dataobj)[::3, ::3, ::3] for path in paths])
    else:
        table = pd.read_csv(DATA / "haxby/volumes.tsv", sep="\t")
        volumes = np.moveaxis(nb.load(DATA / "haxby/bold.nii.gz").get_fdata(), -1, 0)
        with np.errstate(all="ignore"):
            runs = [volumes[table.run == run] for run in table.run.unique()]
            volumes = np.vstack([(run - run.mean(axis=0)) / run.std(axis=0) for run in runs])
        volumes = volumes[table.category.isin(["face", "house"])]
    mask = np.isfinite(volumes).all(axis=0) & (np.ptp(volumes, axis=0) > 0)
    return volumes[:, mask].astype("f4"), voxel_faces(np.nonzero(mask), mask.shape)


def real_rates(name, n_studies):
    """The default SVM on the same images under new random labels in each study."""
    X, contacts = real(name)
    first, studies = analysis_of(X, samples_of(np.arange(len(X)) % 2), contacts=contacts), []
    with limit_threads(1):
        for seed in range(n_studies):
            target = np.random.default_rng(seed).permutation(np.arange(len(X)) >= REAL[name] * len(X))
            analysis = replace(first, samples=replace(first.samples, target=target.astype(float)))
            studies.append(sweep.rejections(analysis, sweep.DEFAULTS, seed))
    table = pd.DataFrame(studies).astype(float)
    return table.mean().to_dict() | {
        "analytic written": table.filter(["analytic_p"]).count().sum() / n_studies
    }


def examine(numbered, n_studies):
    """Slow cells get fewer studies."""
    number, cell = numbered
    with limit_threads(1):
        count = int(np.clip(n_studies * sweep.AFFORDABLE / sweep.cost(cell), n_studies // 4, n_studies))
        first, followed_up = sweep.examine(cell, number, count)
    rates = {
        name: f"{np.mean(first[name]):.2f}, then {np.mean(new):.3f}" for name, new in followed_up.items()
    }
    print(number, rates or "", sweep.describe(cell) * bool(rates), file=sys.stderr, flush=True)
    return first, followed_up


def show(table):
    print("", "| " + " | ".join(["", *table.columns]) + " |", "|---" * (1 + table.shape[1]) + "|", sep="\n")
    for name, row in table.iterrows():
        print("|", name, *(f"| {value:.4g}" if value == value else "|" for value in row.round(3)), "|")


def report(cells, results):
    """Print the pooled rates, and return what is too high: in a cell, or over all cells with some levels."""
    measures = list(dict.fromkeys(name for first, _ in results for name in first))

    def pooled(name, levels=()):
        chosen = (
            first for cell, (first, _) in zip(cells, results, strict=True) if set(levels) <= cell.items()
        )
        return [value for first in chosen for value in first.get(name, ())]

    levels = [(name, level) for name, some in sweep.FACTORS.items() for level in some]
    rows, too_high = {}, []
    for name in measures:
        by_level = {one: values for one in levels if len(values := pooled(name, [one])) >= 200}
        rows[name] = {
            "Studies": len(pooled(name)),
            "Rate": np.mean(pooled(name)),
            "Highest level": max(map(np.mean, by_level.values()), default=np.nan),
            "Cells followed up": sum(name in new for _, new in results),
            "Highest in follow-up": max(
                (np.mean(new[name]) for _, new in results if name in new), default=np.nan
            ),
        }
        too_high += [
            f"{name} with {one}: {np.mean(values):.3f}"
            for one, values in by_level.items()
            if sweep.surprise(name, values) < 0.01 / len(levels)
        ]
    show(pd.DataFrame(rows).T)
    for cell, (_, new) in zip(cells, results, strict=True):
        too_high += [
            f"{name} with {sweep.describe(cell)}: {rate:.3f}" for name, rate in sweep.failures(new).items()
        ]
    return too_high


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cells", type=int, nargs="+")
    parser.add_argument("--options", nargs="+", help="only the cells that use any of these")
    arguments = parser.parse_args()
    drawn = (sweep.draw_cells(arguments.seed, factors) for factors in (sweep.FACTORS, sweep.ANALYTIC_FACTORS))
    numbered = list(enumerate(cell for some in drawn for cell in some))
    numbered = [one for one in numbered if not arguments.cells or one[0] in arguments.cells]
    numbered = [one for one in numbered if not arguments.options or any(map(one[1].get, arguments.options))]
    cells = [cell for _, cell in numbered]
    print(f"{len(cells)} cells; {len(set().union(*map(sweep.pairs_of, cells))):,} pairs of levels meet.")
    with ProcessPoolExecutor() as pool:
        too_high = report(cells, list(pool.map(partial(examine, n_studies=arguments.studies), numbered)))
        if DATA.exists() and not (arguments.cells or arguments.options):
            rates = pool.map(partial(real_rates, n_studies=3 * arguments.studies), REAL)
            show(pd.DataFrame(rates, index=list(REAL)))
    sys.exit("\n".join(too_high) or None)


if __name__ == "__main__":
    main()
