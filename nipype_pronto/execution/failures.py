"""From the traceback of a failed node, which is all that Nipype keeps, to the error that a user sees."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path

from nipype_pronto.errors import ProntoError
from nipype_pronto.execution.nipype_internals import logger, traceback_of
from nipype_pronto.io.folders import DISK_FULL, disk_full_error

NO_RESULT = "was cancelled, was killed or failed, and left no result."
_TRACEBACK_START = re.compile(r"^Traceback \(most recent call last\):\n", re.MULTILINE)


def node_error(name: str, traceback: str, log: Path) -> BaseException:
    """The error to raise for a node. This package's own errors get their type and message back."""
    lines = _TRACEBACK_START.split(traceback)[-1].removesuffix("\n").split("\n")
    raised = "\n".join(dropwhile(lambda line: line.startswith(" "), lines))
    type_name, _, message = raised.partition(": ")
    module, _, class_name = type_name.rpartition(".")
    kind = getattr(sys.modules.get(module or "builtins"), class_name, None)
    if kind is KeyboardInterrupt:
        return KeyboardInterrupt()
    is_ours = isinstance(kind, type) and issubclass(kind, ProntoError)
    is_full = any(f"[Errno {code}] {os.strerror(code)}" in traceback for code in DISK_FULL)
    # The owner of a results folder names that folder itself.
    if is_full and kind is not ProntoError:
        return disk_full_error(log.parent)
    if kind and is_ours:
        workflow = name.partition("[")[0].rpartition(".")[0]  # Such as one member's, in a group.
        return kind(message + f"\nThis happened in {workflow}." * bool(workflow))
    if type_name.endswith("MemoryError"):
        detail = f" ({message})" if message else ""
        return ProntoError(
            f"Node {name} ran out of memory{detail}. Run again with more memory, or fewer processes."
            f"\nLog: {log}"
        )
    return ProntoError(f"Node {name} failed with {raised.strip()}\nLog: {log}")


@contextmanager
def reporting_failure(name: str, log: Path) -> Iterator[None]:
    """Log an exception in the block, and raise it as the failure of the named node."""
    try:
        yield
    except Exception as error:
        logger.exception("Node %s failed.", name)
        raise node_error(name, traceback_of(error), log) from None
