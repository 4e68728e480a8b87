"""The thread budget, and an ordered parallel map that keeps to it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Items = TypeVar("Items", range, list)

Shard = tuple[int, int]
"""(i, n): share i of n of some work."""
WHOLE: Shard = (0, 1)

# The cores of a job under SLURM, Grid Engine, LSF, Torque and PBS Pro.
CORE_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
    "PBS_NUM_PPN",
    "NCPUS",
)

# Once it has freed a block this large, glibc keeps smaller ones for reuse, which saves page faults.
np.empty(2**24, np.uint8)

_budget: ContextVar[int | None] = ContextVar("threads", default=None)


def allocated_cores() -> int:
    """The cores that the scheduler, or else the system, gives this process."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    texts = (os.environ.get(name, "") for name in CORE_VARIABLES)
    return min(usable, next((int(text) for text in texts if text.isdecimal() and int(text)), usable))


def thread_count() -> int:
    """The threads that the caller may use. Inside `ordered_map` it is 1."""
    return _budget.get() or allocated_cores()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Keep BLAS and `ordered_map` to `count` threads."""
    token = _budget.set(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        _budget.reset(token)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, computed on the thread budget with one BLAS thread each.

    Only a few results wait at a time, so memory follows the thread count.
    """
    items = list(items)
    workers = min(thread_count(), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    waiting = iter(items)
    with threadpool_limits(1), ThreadPoolExecutor(workers, initializer=_budget.set, initargs=(1,)) as pool:
        running: deque[Future[Result]] = deque(
            pool.submit(function, item) for item in islice(waiting, 2 * workers)
        )
        try:
            while running:
                result = running.popleft().result()
                running.extend(pool.submit(function, item) for item in islice(waiting, 1))
                yield result
        finally:
            pool.shutdown(cancel_futures=True)


def split_range(whole: Items, count: int) -> list[Items]:
    """`count` consecutive pieces of nearly one size. The first is empty only if all are."""
    edges = [-(-len(whole) * index // count) for index in range(count + 1)]
    return [whole[start:stop] for start, stop in pairwise(edges)]


def share_of(whole: Items, shard: Shard) -> Items:
    """The piece of the work that falls to a shard."""
    return split_range(whole, shard[1])[shard[0]]
