"""The limits on a study's size, and the memory and disk that it needs."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nipype_pronto.core.analysis import affords_parallel_fits
from nipype_pronto.core.data.low_rank import is_tall
from nipype_pronto.core.parallel import allocated_cores
from nipype_pronto.core.preprocessing.kernels import BAND_ROWS, MOST_SAMPLES_PER_THREAD, stack_dtype
from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.store.masking import measure
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.settings import check_needs

LIMITS = {"samples": 50_000, "features": 20_000_000, "kernels": 2_000}
MOST_SHARDS = 1_000
MOST_SAMPLES_WRITTEN = 5_000
"""Of a kernel that is held as its factor, and that only other programs would read as a matrix."""
GB = 2**30


@dataclass(frozen=True)
class Size:
    """How large a study is. The default stands in where the data are known only at run time."""

    n_samples: int = 500
    n_features: int = 300_000
    n_kernels: int = 1
    n_contrasts: int = 1
    factored: bool = False
    """Whether the kernel is held as its factor throughout, so that no step forms an N x N matrix."""

    def memory_gb(
        self, threads: int, permutations: int, candidates: int = 0, tfce: bool = False, repeats: int = 1
    ) -> dict[str, float]:
        """The peak memory of each step. The factors are fitted to measured runs, with room to spare."""
        features, rank = self.n_features, self.n_features if self.factored else None
        square = self.n_samples * (rank or self.n_samples)
        itemsize = np.dtype(stack_dtype(self.n_kernels, self.n_samples)).itemsize
        stack = 8 * square if self.factored else self.n_kernels * square * itemsize
        at_once = threads if affords_parallel_fits(self.n_kernels, self.n_samples, rank) else 1
        draws = (permutations + 1) * self.n_contrasts * (self.n_samples + 2 * self.n_kernels)
        fitting = (
            at_once * (1.25 * stack + 72 * square + 1e8 + 4 * candidates * draws) + (56 + 8 * repeats) * draws
        )
        suprathreshold = (0.05 if tfce else 0.01) * min(permutations, 10_000) * self.n_contrasts * features
        block = 6e7 + min(5e4, 50 * (rank or np.inf)) * self.n_samples
        products = threads * (16 * square + block)
        if self.n_samples > MOST_SAMPLES_PER_THREAD and self.n_kernels == 1 and not self.factored:
            # Writing the kernel for other programs, and adding up shards, take two more of its size.
            products = 16 * square + 2 * block + threads * 8 * BAND_ROWS * self.n_samples
        needs = {
            "read": 200 * self.n_samples,
            "mask": threads * 2.5e8 + 60 * features,
            "kernel": stack + products + 40 * features,
            "fit": fitting + 40 * features,
            "maps": threads * block
            + 32 * square
            + 48 * draws
            + (150 + 240 * self.n_contrasts) * features
            + 40 * suprathreshold,
            "report": 6e8 + 60 * features,
        }
        return {step: round(0.25 + size / GB, 2) for step, size in needs.items()}

    def disk_gb(self) -> float:
        """The work folder: the store, the kernels and the maps."""
        maps = 100 * self.n_contrasts * self.n_features
        written = not self.factored or self.n_samples <= MOST_SAMPLES_WRITTEN
        kernels = 8 * (self.n_kernels + 1) * self.n_samples**2 * written
        return (4 * self.n_samples * self.n_features + kernels + maps) / GB

    def __str__(self) -> str:
        kernels = f" in {self.n_kernels:,} kernels" if self.n_kernels > 1 else ""
        return f"{self.n_samples:,} samples by up to {self.n_features:,} features{kernels}"


def masks_for(modalities: Sequence[ModalitySource], masks: Sequence[str]) -> list[str | None]:
    """Each modality's mask, from one for all its files or one for each. `none` stands for no mask."""
    n_files = sum(1 for modality in modalities if modality.sources)
    if masks and not n_files:
        raise InputError("--mask applies to --image, not to columns. Choose those with --features.")
    if masks and len(masks) not in (1, n_files):
        raise InputError(f"There are {len(masks)} masks for {n_files} kinds of image. Give one, or one each.")
    waiting = iter([*masks] * n_files or ["none"] * n_files)
    chosen = [next(waiting) if modality.sources else "none" for modality in modalities]
    return [None if Path(mask).name == "none" else mask for mask in chosen]


def measure_study(
    modalities: Sequence[ModalitySource], masks: Sequence[str | None], threshold: float | None
) -> Size:
    """The size that the headers and masks show, refused if it is past the limits."""
    check_needs({"mask": next(filter(None, masks), None), "mask_threshold": threshold})
    check_limits(n_samples=modalities[0].n_samples)
    counts = [measure(one, mask, threshold)[1] for one, mask in zip(modalities, masks, strict=True)]
    check_limits(n_features=sum(counts))
    n_samples, n_features = modalities[0].n_samples, sum(counts)
    return Size(n_samples, n_features, len(modalities), factored=is_tall(n_samples, n_features))


def check_limits(n_samples: int = 0, n_features: int = 0, n_kernels: int = 0) -> None:
    counts = zip(LIMITS.items(), (n_samples, n_features, n_kernels), strict=True)
    raise_problems(
        [f"The study has {n:,} {name}, and the limit is {most:,}." for (name, most), n in counts if n > most]
    )


def check_shards(shards: int) -> None:
    """Refuse a number of shards that is too small, or too large for any queue."""
    if not 1 <= shards <= MOST_SHARDS:
        raise InputError(
            f"--shards is {shards:,}, but must be at least 1 and at most {MOST_SHARDS:,}. "
            "It is the number of jobs for each long step."
        )


def check_disk(size: Size, folder: Path, share: float = 1.0) -> None:
    """Refuse a study, or a share or a multiple of it, that the folder's disk cannot hold."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free / GB
    if size.disk_gb() * share > free:
        raise InputError(
            f"{size} need up to {size.disk_gb() * share:.3g} GB in {folder}, which has {free:.3g} GB free. "
            "Choose another --work-dir, or give a --mask."
        )


def available_memory_gb() -> float:
    """The memory of the machine, or of the allocation or container if that is less."""
    import psutil

    return min([psutil.virtual_memory().total, *_slurm_memory_limits(), *_cgroup_memory_limits()]) / GB


def _slurm_memory_limits() -> list[int]:
    """The bytes that SLURM granted for the machine, or for its cores."""
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return [megabytes * 2**20 for megabytes in (per_node, per_cpu * (cpus or allocated_cores())) if megabytes]


def _cgroup_memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """The limits, in bytes, of this process's control groups and of each group above them."""
    memberships = root / "proc/self/cgroup"
    for line in os.fsdecode(memberships.read_bytes()).splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2.
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            # A container hides the groups above its own.
            if os.access(mount / folder / name, os.R_OK):
                limit = (mount / folder / name).read_bytes().strip()
                if limit != b"max":
                    yield int(limit)
