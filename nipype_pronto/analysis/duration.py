"""Which runs will be long, about how long, and what would shorten them.

Times are counts of operations at speeds measured on one core of a server, and are good to a factor of about
three. Only the fits are counted, and only for the machines and options that make them slow.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nipype_pronto.analysis.local import with_default_machine
from nipype_pronto.analysis.sizing import Size
from nipype_pronto.core.data.low_rank import is_tall
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.machines import build_machine
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.preprocessing.averaging import average_samples, averaging_codes
from nipype_pronto.core.validation.folds import INNER_FOLDS, make_folds
from nipype_pronto.settings import ModelSettings, ValidationSettings, pick

LONG_SECONDS = 600
SPHERE_FEATURES = 50
SLOWER_THAN_SVM = {"logistic": 2, "gpc": 7, "rvr": 30}
"""In a sphere."""
FOLD_SECONDS = 2e-3
"""To prepare a fold and call a machine, however small the data."""


@dataclass(frozen=True)
class SlowPart:
    """Something that takes much of a run's time."""

    core_seconds: float
    cause: str
    remedy: str | None
    """The option that would shorten it, besides fewer permutations."""


def warn_of_long_run(
    samples: Samples, size: Size, options: Mapping[str, Any], cores: int, n_analyses: int = 1
) -> str | None:
    """What to say before `n_analyses` like this one start, if they will take over `LONG_SECONDS`."""
    parts = list(slow_parts(samples, size, options))
    seconds = n_analyses * sum(part.core_seconds for part in parts) / cores
    if seconds <= LONG_SECONDS:
        return None
    slowest = max(parts, key=lambda part: part.core_seconds)
    fewer = "use fewer --permutations" if pick(ValidationSettings, options).permutations else None
    remedies = [one for one in (slowest.remedy, fewer, "spread it over a cluster with --shards") if one]
    return (
        f"This run may take roughly {_in_words(seconds)} on {cores} core{'s' * (cores > 1)}, because "
        f"{slowest.cause}. To shorten it, {', or '.join(remedies)}."
    )


def slow_parts(samples: Samples, size: Size, options: Mapping[str, Any]) -> Iterator[SlowPart]:
    """The parts of the analysis whose time grows with every fold and permutation."""
    options = with_default_machine(options)
    settings, validation = pick(ModelSettings, options), pick(ValidationSettings, options)
    if (codes := averaging_codes(samples, settings.average)) is not None:
        samples = average_samples(samples, codes)
    machine, folds = build_machine(settings), make_folds(samples, validation)
    n_folds, draws = len(folds.of_sample) * len(folds.names), validation.permutations + 1
    n, p = len(samples) * (1 - 1 / len(folds.names)), size.n_features
    inner = INNER_FOLDS if settings.tune else 0
    per_fold = draws * samples.contrasts * (1 + inner * (len(machine.candidates()) if inner else 0))
    fits = (n_folds + 1) * per_fold
    ridge, dimensions = isinstance(getattr(machine, "base", machine), KRR), p if size.factored else n
    weighted = bool(samples.ipw) or samples.weights is not None or settings.class_weight != "none"

    if settings.scale == "controls" and samples.controls is None:
        kernel = len(samples) * p * (6e-9 + 2e-11 * dimensions)
        yield SlowPart(
            n_folds * draws * (1 + inner) * (FOLD_SECONDS + kernel + _decomposition(n, dimensions)),
            "--scale controls with a class makes a new kernel for every fold and shuffle",
            "use --scale sd, or name the controls by another column (--controls COLUMN=VALUE)",
        )
    if settings.mkl and (count := size.n_kernels) > 1:
        if not (count == 2 and ridge and settings.mkl == 1 and not weighted):
            side = p if ridge and not weighted and is_tall(int(n), p) else n
            yield SlowPart(
                fits * 3.5e-10 * (5 * count * side**2 + count**2 * side + 4 / 3 * (side**3 + count**3)),
                f"--mkl weighs {count:,} kernels again for every fold and shuffle",
                "use an --atlas with fewer regions" if options.get("atlas") else None,
            )
    elif ridge and weighted and not (settings.ridge or settings.tune):
        yield SlowPart(
            fits * n * (3e-7 + 7e-9 * dimensions),
            "choosing a ridge under weights fits every candidate for every fold and shuffle",
            "give --ridge or --tune",
        )
    elif machine.name == "rvr":
        yield SlowPart(
            fits * (_decomposition(n, min(n, p)) + 4e-7 * n * min(n, p)),
            "rvr factorises the kernel for every fold and shuffle",
            "use --machine krr",
        )
    elif machine.name in ("svm", "svr"):
        yield SlowPart(
            fits * (_soft_margin(n, p) if p <= n else _hard_margin(n)),
            f"{machine.name} iterates for every fold and shuffle",
            _use_ridge(samples),
        )
    if options.get("searchlight") and not ridge:
        each = SLOWER_THAN_SVM.get(machine.name, 1) * _soft_margin(n, SPHERE_FEATURES)
        yield SlowPart(
            p * n_folds * ((1 + inner) * FOLD_SECONDS + per_fold * each),
            f"--searchlight fits the {machine.title} in up to {p:,} spheres, one at a time",
            f"{_use_ridge(samples)}, which solves them together",
        )


def _decomposition(n: float, dimensions: float) -> float:
    """The seconds for the eigenvectors of a kernel of that rank."""
    return 1e-3 + 2e-10 * dimensions**2 * (n + dimensions)


def _soft_margin(n: float, p: float) -> float:
    """The seconds for one of a batch of fits in which most samples are inside the margin."""
    return n * (5e-7 + 7e-9 * min(p, n / 2))


def _hard_margin(n: float) -> float:
    """The seconds for one of a batch of fits to whole images, with its share of the kernel and the maps."""
    return 3e-9 * n**2


def _use_ridge(samples: Samples) -> str:
    return f"use --machine {'ridge' if samples.classes else 'krr'}"


def _in_words(seconds: float) -> str:
    """Rounded, to be read as an estimate."""
    if seconds < 5400:
        return f"{10 * round(seconds / 600)} minutes"
    return f"{seconds / 3600:.0f} hours" if seconds < 48 * 3600 else f"{seconds / 86400:,.0f} days"
