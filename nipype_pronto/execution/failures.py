"""From the traceback of a failed node, which is all that Nipype keeps, to the error that a user sees."""

import os
import re
import sys
import tempfile
from itertools import dropwhile
from pathlib import Path
from traceback import format_exception

from nipype.pipeline.engine.nodes import NodeExecutionError

from nipype_pronto.errors import ProntoError
from nipype_pronto.io.folders import DISK_FULL, disk_full_error

PROBE_BYTES = 2**16
_TRACEBACK_START = re.compile(r"^Traceback \(most recent call last\):\n", re.MULTILINE)


def traceback_of(error: BaseException) -> str:
    """The traceback of what went wrong in a node, without Nipype's wrapping."""
    _, found, inner = str(error).rpartition("\nTraceback:\n\t")
    if found and isinstance(error, NodeExecutionError):
        return inner.replace("\n\t", "\n")
    return "".join(format_exception(error))


def node_error(name: str, traceback: str, log: Path) -> BaseException:
    """The error to raise for a node. This package's own errors get their type and message back."""
    lines = _TRACEBACK_START.split(traceback)[-1].removesuffix("\n").split("\n")
    raised = "\n".join(dropwhile(lambda line: line.startswith(" "), lines))
    type_name, _, message = raised.partition(": ")
    module, _, class_name = type_name.rpartition(".")
    kind = getattr(sys.modules.get(module or "builtins"), class_name, None)
    if kind is KeyboardInterrupt:
        return KeyboardInterrupt()
    if any(f"[Errno {code}] {os.strerror(code)}" in traceback for code in DISK_FULL):
        return disk_full_error(log.parent)
    if isinstance(kind, type) and issubclass(kind, ProntoError):
        return kind(message)
    if type_name.endswith("MemoryError"):
        detail = f" ({message})" if message else ""
        return ProntoError(
            f"Node {name} ran out of memory{detail}. Run again with more memory, or fewer processes."
            f"\nLog: {log}"
        )
    return stopped_error(name, f"failed with {raised.strip()}", log)


def stopped_error(name: str, how: str, log: Path) -> ProntoError:
    """The error for a node that did not finish. A full disk often leaves no other trace, so look for one."""
    try:
        with tempfile.TemporaryFile(dir=log.parent) as probe:
            probe.write(os.urandom(PROBE_BYTES))
    except OSError as error:
        if error.errno in DISK_FULL:
            return disk_full_error(log.parent)
    return ProntoError(f"Node {name} {how}\nLog: {log}")
