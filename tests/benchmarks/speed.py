"""Time the package beside its peers, and print Markdown tables. Run it on a quiet Linux machine.

usage: python tests/benchmarks/speed.py SCRATCH_DIR [--seed N] [--only TABLE...] [--features WORD...]

The studies are simulated into SCRATCH_DIR once, and take about 30 GB.
"""

import argparse
import logging
import os
from pathlib import Path

import analyses_timed
import steps_timed
from harness import study

TABLES = ("main", "tests", "features", "steps", "others", "growth")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--subjects", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--features", nargs="+", default=[""])
    arguments = parser.parse_args()
    logging.getLogger("nipype").setLevel(logging.WARNING)
    studies = {n: study(arguments.folder.absolute(), n, arguments.seed) for n in arguments.subjects}
    os.chdir(arguments.folder)
    tables = {
        "main": lambda: analyses_timed.against_the_baseline(studies),
        "tests": lambda: analyses_timed.every_test(studies),
        "features": lambda: analyses_timed.every_feature(studies, arguments.features),
        "steps": lambda: steps_timed.steps(studies),
        "others": lambda: steps_timed.others(studies[min(studies)]),
        "growth": lambda: steps_timed.growth(studies),
    }
    for name in arguments.only:
        tables[name]()
