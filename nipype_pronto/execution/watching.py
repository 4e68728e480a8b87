"""What the runner tells a progress display."""

from collections.abc import Callable, Mapping
from pathlib import Path

# Called a few times a second with the name and the folder of each node that is queued or running.
Watcher = Callable[[Mapping[str, Path]], None]

WATCH_SECONDS = 0.2
