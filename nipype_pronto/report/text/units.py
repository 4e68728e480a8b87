"""What the independent units of a run are called."""

from typing import Any, NamedTuple


class Noun(NamedTuple):
    one: str
    many: str


SAMPLES, PARTICIPANTS, RUNS = (
    Noun("sample", "samples"),
    Noun("participant", "participants"),
    Noun("run", "runs"),
)
UNNAMED = Noun("independent unit", "independent units")
FOUND_BLOCKS = "as consecutive fMRI volumes. They form"
"""In the note of a run that found its blocks from the data."""


def unit_noun(summary: dict[str, Any], count: int) -> Noun:
    """The kind of unit that the study has exactly `count` of, or `UNNAMED`. Formats 1 to 3 name few."""
    design, settings = summary.get("design", {}), summary["settings"]
    if count == design.get("participants"):
        return PARTICIPANTS
    if count == summary.get("n_scored", summary["n_samples"]):
        return SAMPLES
    if count == design.get("groups") and (column := settings.get("groups")):
        return Noun(f"level of “{column}”", f"levels of “{column}”")
    if count == design.get("runs"):
        return RUNS
    found = any(f"{FOUND_BLOCKS} {count} blocks" in note for note in summary["notes"])
    if count == design.get("blocks") or found:
        kind = "trials" if settings.get("betas") else "consecutive volumes"
        return Noun(f"block of {kind}", f"blocks of {kind}")
    return UNNAMED
