"""The settings that were in effect in a run."""

from typing import Any

from nipype_pronto.settings import flag


def options_in_effect(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Each option and its value, without those that were not set or that do not apply to such a study."""
    settings = summary["settings"]
    applies = {
        "hrf_delay": settings.get("events") and not settings.get("betas"),
        "detrend": settings.get("events"),
        "class_weight": summary["classes"],
        "tests": settings.get("permutations"),
    }
    return [
        (
            flag(name),
            "yes" if value is True else ", ".join(map(str, value)) if isinstance(value, list) else str(value),
        )
        for name, value in settings.items()
        if applies.get(name, True) and value is not None and value is not False and value != []
    ]
