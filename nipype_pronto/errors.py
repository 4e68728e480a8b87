"""The errors that users see as a message, with no traceback, and the tools that word and gather them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

MOST_LISTED = 20
COPY_AGAIN = "If it is cut short or corrupt, copy it again."


class ProntoError(Exception):
    """A failure whose message says all that a user needs."""


class InputError(ProntoError, ValueError):
    """A file, row or setting that cannot be used. The message names it, and the fix."""


class ConvergenceError(ProntoError, ArithmeticError):
    """A solver could not certify its solution."""


def raise_problems(problems: Iterable[str]) -> None:
    """Raise one `InputError` that lists the problems, if there are any."""
    problems = list(problems)
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        lines = [f"- {problem}" for problem in problems[:MOST_LISTED]]
        if len(problems) > MOST_LISTED:
            lines.append(f"- and {len(problems) - MOST_LISTED} more")
        raise InputError("\n".join([f"{len(problems)} problems:", *lines]))


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Add an `InputError` in the block to the problems, so that the user sees them all at once."""
    try:
        yield
    except InputError as error:
        problems.append(str(error))


@contextmanager
def reading(path: str | Path, what: str = "an image", fix: str = COPY_AGAIN) -> Iterator[None]:
    """Turn any failure to parse a user's file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Parsers of damaged files raise every kind.
        if Path(path).exists():
            cause = str(error) or type(error).__name__
            message = f"cannot be read as {what} ({cause}). {fix}"
        elif Path(path).is_symlink():
            message = "is a link with no content. In a DataLad or git-annex dataset, run `datalad get` on it."
        else:
            message = "does not exist. Check the path."
        raise InputError(f"{path} {message}") from error


def listed(labels: Sequence[str], most: int = MOST_LISTED) -> str:
    """Samples or files for a message: the first few in full, and a count of the others."""
    return ", ".join(labels[:most]) + (f" and {len(labels) - most:,} more" if len(labels) > most else "")
