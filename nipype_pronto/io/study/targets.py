"""The column to predict: its classes and their order, or its numbers."""

import re
from collections.abc import Sequence

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.io.study.cells import ReadingLog, Table, encode, label_key, listing, recode
from nipype_pronto.io.study.class_names import asked_names

MOST_NUMERIC_CLASSES = 10
_NEGATIVE_WORDS = frozenset(
    {"absent", "baseline", "cn", "con", "control", "controls", "ctl", "ctr", "ctrl", "false", "hc", "healthy"}
    | {"hv", "n", "nc", "neg", "negative", "no", "non", "none", "normal", "not", "placebo", "rest", "sham"}
    | {"td", "tdc", "unaffected"}
)


def read_classes(table: Table, column: int, asked: Sequence[str], log: ReadingLog) -> tuple[str, ...]:
    """The classes of the rows in use, the positive one first."""
    codes, levels = encode(table.cells[column])
    name, sizes = table.header[column], np.bincount(codes)
    numeric = all(isinstance(label_key(level), float) for level in levels)
    many = len(levels) > 2 and len(levels) > min(len(codes) / 2, MOST_NUMERIC_CLASSES if numeric else np.inf)
    may_be_score = numeric and len(levels) > 2 and not asked
    regress = f" If {name!r} is an ordered score, predict it as a number with --machine krr." * may_be_score
    if len(levels) == 1:
        log.problems.append(
            f"{table.name}: all rows in use have {name!r} = {levels[0]!r}. At least two classes are needed."
        )
    elif many and not asked:
        fix = "To predict a number, add --machine krr." if table.numeric_share(column) > 0.5 else ""
        log.problems.append(
            f"{table.name}: {name!r} has {len(levels)} different values ({listing(levels, 4)}), too many "
            f"for classes. {fix or 'Check --target.'} If they are classes, list them after --classes."
        )
    else:
        log.problems += [
            f"{table.where(np.argmax(codes == code), column)}: class {levels[code]!r} has only this sample, "
            f"too few to train and test on. Correct the label, or choose classes with --classes.{regress}"
            for code in np.flatnonzero(sizes == 1)
        ]
    if asked:
        return tuple(levels[code] for code in recode(asked_names(asked, levels), levels) if code >= 0)
    if may_be_score:
        log.notes.append(
            f"The values {listing(levels, 10)} are taken as {len(levels)} classes with no order.{regress} "
            f"If they are codes, name them: --classes {levels[0]}=NAME {levels[1]}=NAME and so on."
        )
    if "NA" in levels:
        log.notes.append(f"NA in {name!r} is taken as a class. For a missing label, write n/a.")
    if len(levels) == 2 and (numeric or _is_negative(*levels) > _is_negative(*levels[::-1])):
        return levels[::-1]
    return levels


def _is_negative(label: str, other: str) -> bool:
    words = re.findall(r"[^\W_]+", label.casefold())
    negations = {prefix + re.sub(r"[\W_]", "", other.casefold()) for prefix in ("non", "not", "no", "un")}
    return bool(_NEGATIVE_WORDS.intersection(words)) or "".join(words) in negations


def read_numbers(table: Table, column: int, log: ReadingLog, *, training: bool) -> Floats:
    """A regression target. For training it must vary."""
    values = table.checked_numbers(column, log.problems, "To predict classes, use --machine svm.")
    if training and np.ptp(values) == 0:
        log.problems.append(
            f"{table.name}: {table.header[column]!r} is {values[0]:g} in all rows in use. A target must vary."
        )
    return values


def class_indices(table: Table, column: int, classes: Sequence[str], log: ReadingLog) -> Floats:
    """Each row's index into `classes`, and NaN where its label is missing or is another."""
    codes = recode(table.cells[column], classes)
    others = [table.cells[column][row] for row in np.flatnonzero((codes < 0) & ~table.missing(column))]
    if others:
        log.notes.append(
            f"{len(others)} samples have a label that the model was not trained on "
            f"({listing(encode(others)[1])}). They are predicted, but not scored."
        )
    return np.where(codes < 0, np.nan, codes)
