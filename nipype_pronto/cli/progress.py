"""Show how far the running nodes are: bars on a terminal, and a few plain lines elsewhere."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from nipype_pronto.execution.watching import Watcher
from nipype_pronto.interfaces.base import PROGRESS_FILE

FIRST_LINE_SECONDS = 2.0
LONGEST_SILENCE_SECONDS = 600.0


@dataclass
class Step:
    """One loop of one node, since it was first seen."""

    label: str
    started: float
    done_at_start: int
    done: int = 0
    total: int = 0

    def time_left(self, now: float) -> str:
        """Such as `0:01:05 left`, or nothing while the speed is unknown."""
        advanced = self.done - self.done_at_start
        if advanced <= 0 or self.done >= self.total:
            return ""
        seconds = (self.total - self.done) * (now - self.started) / advanced
        return f"{timedelta(seconds=max(1, round(seconds)))} left"


def _read_progress(folder: Path) -> dict[str, Any] | None:
    """What the node, or the item of a MapNode, wrote last."""
    try:
        paths = [*folder.glob(PROGRESS_FILE), *folder.glob(f"mapflow/*/{PROGRESS_FILE}")]
        return json.loads(max(paths, key=lambda path: path.stat().st_mtime_ns).read_bytes())
    except (OSError, ValueError):  # Not written yet, or the node is clearing its folder.
        return None


class _Display:
    """Follows the running nodes' steps. Subclasses show them."""

    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}

    def __call__(self, running: Mapping[str, Path]) -> None:
        now, earlier = time.monotonic(), self.steps
        self.steps = {}
        for name, folder in running.items():
            state = _read_progress(folder) or {"label": "", "done": 0, "total": 0}
            label = f"{state['label']} ({name})" if state["label"] else name
            step = earlier.get(name)
            if step is None or step.label != label or state["done"] < step.done:
                step = Step(label, now, state["done"])
            step.done, step.total = state["done"], state["total"]
            self.steps[name] = step
        self.show(now)

    def show(self, now: float) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Leave the terminal as it was."""


class _Lines(_Display):
    """A line for each step that lasts, and further ones at growing intervals."""

    def __init__(self) -> None:
        super().__init__()
        self.printed: dict[str, float] = {}

    def show(self, now: float) -> None:
        for step in self.steps.values():
            last = max(self.printed.get(step.label, step.started), step.started)
            if last > step.started and not step.total:
                continue  # Nothing new to say about a node that waits or does not count.
            pause = min(max(FIRST_LINE_SECONDS, 3 * (last - step.started)), LONGEST_SILENCE_SECONDS)
            if now - last >= pause:
                self.printed[step.label] = now
                count = f"{step.done} of {step.total}" if step.total else "under way"
                details = ", ".join(filter(None, [count, step.time_left(now)]))
                print(f"{step.label}: {details}", file=sys.stderr, flush=True)


class _Bars(_Display):
    """A bar for each running step, erased when it ends."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        # No thread and no redirection of its own: MultiProc forks this process.
        self.live = Live(
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.live.start()

    def show(self, now: float) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        for step in sorted(self.steps.values(), key=lambda step: not step.total):
            bar = ProgressBar(total=step.total or None, completed=step.done, width=24)
            count = f"{step.done}/{step.total}" if step.total else ""
            table.add_row(Text(step.label), bar, count, step.time_left(now))
        self.live.update(table, refresh=True)

    def close(self) -> None:
        self.live.stop()


@contextmanager
def progress_display() -> Iterator[Watcher]:
    """Yield the `watcher` for `run_workflow`. It writes to the standard error stream."""
    with closing(_Bars() if sys.stderr.isatty() else _Lines()) as display:
        yield display
