"""Every setting, declared once. Command-line options, traits and keyword arguments derive from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from nipype_pronto.errors import InputError, raise_problems

NEEDS = {"atlas_labels": "atlas", "mask_threshold": "mask", "per_region": "atlas"}
"""The options that mean nothing without another."""


def setting(default: Any, help: str, kind: type = str, **more: Any) -> Any:
    """Declare a setting.

    `kind` is the type of one value; a tuple default makes it a list. `more` may hold `metavar`,
    `choices`, `least`, `above` and `most` (bounds), and `bare` (its value when the option stands alone).
    The null sweep tries a switch both ways, every choice, and otherwise the `examples`.
    """
    return field(default=default, metadata={"help": help, "kind": kind, **more})


def flag(name: str) -> str:
    """The command-line spelling of a setting."""
    return "--" + name.replace("_", "-")


def check_needs(options: Mapping[str, Any], needs: Mapping[str, str] = NEEDS) -> None:
    """Refuse the options that would be ignored, for lack of the option that `needs` gives for each."""
    given = {name for name, value in options.items() if value is not None and value is not False}
    raise_problems(
        [
            f"{flag(name)} needs {flag(needed)}. Give `{needed}` too, or leave `{name}` out."
            for name, needed in needs.items()
            if name in given and needed not in given
        ]
    )


@dataclass(frozen=True)
class Settings:
    """A frozen record whose values are checked against their declarations."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value, rules = getattr(self, declared.name), declared.metadata
            values: tuple[Any, ...] = (value,)
            if isinstance(declared.default, tuple):
                values = tuple(map(str, values if isinstance(value, str) else value))
                object.__setattr__(self, declared.name, values)
            for one in values:
                if one is not None and (expected := _broken_rule(one, rules)):
                    raise InputError(f"{flag(declared.name)} is {one!r}, but must be {expected}.")


def _broken_rule(value: Any, rules: Mapping[str, Any]) -> str | None:
    if "choices" in rules and value not in rules["choices"]:
        return "one of " + ", ".join(rules["choices"])
    if "least" in rules and not rules["least"] <= value < float("inf"):
        return f"at least {rules['least']}"
    if "above" in rules and not rules["above"] < value < float("inf"):
        return f"a finite number above {rules['above']}"
    if "most" in rules and not value <= rules["most"]:
        return f"at most {rules['most']}"
    return None


Record = TypeVar("Record", bound=Settings)


def names(record: type[Settings]) -> list[str]:
    """The names of a record's settings."""
    return [declared.name for declared in fields(record)]


def pick(record: type[Record], options: Mapping[str, Any]) -> Record:
    """Build a record from those options that belong to it. None means the default."""
    return record(**{name: options[name] for name in names(record) if options.get(name) is not None})


@dataclass(frozen=True)
class TableSettings(Settings):
    """What to read from the table."""

    target: str | None = setting(None, "column to predict", metavar="COLUMN")
    image: tuple[str, ...] = setting(
        (),
        "a column of paths (default: image), a pattern like gm/{participant_id}.nii.gz, or one 4-D file "
        "with a volume per row; one per modality, optionally named as NAME=SOURCE",
        metavar="SOURCE",
    )
    join: tuple[str, ...] = setting((), "more tables, joined by participant", metavar="TABLE")
    features: tuple[str, ...] = setting(
        (), "columns to use as features; with --mkl each pattern is one kernel", metavar="GLOB"
    )
    classes: tuple[str, ...] = setting(
        (), "classes to keep, the positive one first; CODE=NAME also names one", metavar="CLASS"
    )
    confounds: tuple[str, ...] = setting(
        (),
        "columns to remove inside each fold; lesion_volume is measured if the table lacks it",
        metavar="COLUMN",
        examples=(("age",), ("site",), ("age", "site")),
    )
    ipw: tuple[str, ...] = setting(
        (),
        "columns to balance by inverse probability weights, fitted on training rows",
        metavar="COLUMN",
        examples=(("age",), ("site",)),
    )
    harmonise: str | None = setting(
        None,
        "column of sites whose means and scales are removed inside each fold, keeping the target's effect",
        metavar="COLUMN",
        examples=("site",),
    )
    categorical: tuple[str, ...] = setting(
        (), "confound columns whose numbers are codes, not amounts", metavar="COLUMN"
    )
    missing: tuple[str, ...] = setting(
        (), "values that mean missing in the table, such as -9999", metavar="CODE"
    )
    where: tuple[str, ...] = setting(
        (), "use only the rows with these values, or with != those without", metavar="COLUMN=VALUE"
    )
    train_on: str | None = setting(
        None,
        "fit on these rows, and test on them and on the others; for a number, compare the groups' gaps",
        metavar="COLUMN=VALUE",
        examples=("cohort=control",),
    )
    groups: str | None = setting(
        None,
        "column whose rows stay in one fold (default: the participant, or the run)",
        metavar="COLUMN",
        examples=("family",),
    )
    strata: tuple[str, ...] = setting(
        (), "columns within which labels are shuffled", metavar="COLUMN", examples=(("site",), ("pair",))
    )
    sample_weights: str | None = setting(
        None, "column of positive training weights", metavar="COLUMN", examples=("quality",)
    )


@dataclass(frozen=True)
class TaskSettings(Settings):
    """How fMRI runs become samples: by their events, or as connectomes."""

    events: str | None = setting(
        None, "column of BIDS events files; each row is then a run", metavar="COLUMN"
    )
    tr: float | None = setting(
        None, "repetition time (default: from the sidecar or header)", float, metavar="SECONDS", above=0
    )
    hrf_delay: float = setting(5.0, "lag from an event to its volumes", float, metavar="SECONDS", least=0)
    detrend: str = setting(
        "linear", "drift removed from each run", choices=("linear", "polynomial", "cosine", "none")
    )
    run_confounds: tuple[str, ...] = setting(
        (), "fMRIPrep confound columns to remove from each run", metavar="GLOB"
    )
    betas: str | None = setting(
        None,
        "fit a GLM, for a sample per trial or per condition and run (default: a sample per volume)",
        choices=("trial", "run"),
    )
    zscore: bool = setting(False, "z-score each feature's time series within its run", bool)
    connectome: str | None = setting(
        None, "read parcel time series, and use the Fisher z of their correlations or partial correlations",
        choices=("correlation", "partial"),
    )  # fmt: skip
    time_axis: str | None = setting(
        None, "where those arrays have their time points (default: rows, if the values agree)",
        choices=("rows", "columns"),
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.betas and self.hrf_delay != TaskSettings.hrf_delay:
            raise InputError("--betas models the haemodynamic response, so it cannot go with --hrf-delay.")
        if self.connectome and self.events:
            raise InputError("--connectome makes one sample of a whole run, so it cannot go with --events.")
        check_needs(vars(self), {"time_axis": "connectome"})


@dataclass(frozen=True)
class FolderSettings(Settings):
    """Which of fMRIPrep's runs, or of SPM's models, a table lists."""

    task: tuple[str, ...] = setting((), "tasks to list, if there are several", metavar="NAME")
    space: str | None = setting(None, "output space to list, if there are several", metavar="NAME")
    entities: tuple[str, ...] = setting(
        (), "other parts of the runs' names, such as res=2, echo=1 or ses=pre", metavar="KEY=VALUE"
    )
    participants: tuple[str, ...] = setting((), "list only these participants", metavar="ID")
    bids: str | None = setting(
        None, "the raw BIDS data set, which holds the events (default: found from DIR)", metavar="DIR"
    )
    model_folder: str | None = setting(
        None, "for SPM, how the paths of the wanted models' folders end, such as '*/stats'", metavar="GLOB"
    )


@dataclass(frozen=True)
class ModelSettings(Settings):
    """The machine and the operations before it."""

    machine: Any = setting(
        None, "svm (default), logistic, gpc or ridge (default with --searchlight) for classes; "
        "krr, svr, gpr or rvr for numbers", object, metavar="NAME",
    )  # fmt: skip
    cost: float | None = setting(
        None,
        "C of svm, svr and logistic (default: free of the data's units)",
        float,
        metavar="C",
        above=0,
        examples=(0.002,),
    )
    ridge: float | None = setting(
        None,
        "penalty of krr and ridge (default: cross-validated on training rows)",
        float,
        metavar="L",
        above=0,
        examples=(30.0,),
    )
    epsilon: float | None = setting(
        None,
        "tube of svr, in target units (default: a tenth of the target's SD)",
        float,
        least=0,
        examples=(0.5,),
    )
    class_weight: str = setting("none", "weigh classes by their inverse size", choices=("none", "balanced"))
    tune: bool = setting(False, "choose the penalty by nested cross-validation", bool)
    mkl: float | None = setting(
        None, "learn a weight for each region and modality; 1 is sparse, 0 the plain sum", float,
        metavar="L1_RATIO", least=0, most=1, bare=1.0, examples=(1.0, 0.5),
    )  # fmt: skip
    adapt: bool = setting(False, "learn where and at what scale the signal lies, inside each fold", bool)
    normalise: bool = setting(False, "scale each sample to unit length, after centring", bool)
    scale: str = setting(
        "auto",
        "divide each feature by its SD over the training rows (sd) or their --controls; "
        "auto is sd for table columns and mixed types of channel, and none for images",
        choices=("auto", "none", "sd", "controls"),
    )
    controls: str | None = setting(
        None,
        "the control group for --scale controls: a class, or COLUMN=VALUE",
        metavar="GROUP",
        examples=("a", "sex=f"),
    )
    average: str = setting(
        "none",
        "average the samples of each participant or fMRI block",
        choices=("none", "participant", "block"),
    )


@dataclass(frozen=True)
class ValidationSettings(Settings):
    """Folds and permutations."""

    folds: int | str | None = setting(
        None, "a number, loo, or a column (default: 10 stratified folds that split no group)", object,
        metavar="N|loo|COLUMN", examples=(3, "loo", "site"),
    )  # fmt: skip
    repeats: int = setting(
        1, "times to repeat cross-validation with new folds", int, metavar="N", least=1, examples=(3,)
    )
    permutations: int = setting(
        1000, "label shuffles; with 0, only analytic p-values", int, metavar="N", least=0, most=100_000
    )
    tests: tuple[str, ...] = setting(
        ("voxel", "cluster", "association"), "p-value maps to make, of voxel, cluster, tfce and association",
        metavar="NAME", choices=("voxel", "cluster", "tfce", "association"),
    )  # fmt: skip
    min_overlap: int | None = setting(
        None, "for lesions, test only voxels that N people have and N lack (default: 5)", int,
        metavar="N", least=1, examples=(2,),
    )  # fmt: skip
    min_p: float | None = setting(
        None, "go on shuffling for promising voxels, down to this p-value", float, metavar="P",
        least=1e-6, most=1, examples=(0.005,),
    )  # fmt: skip
    fold_maps: bool = setting(False, "also write each fold's weight map", bool)
    exact_variances: bool = setting(
        False, "save what exact predictive variances need; the training images can be rebuilt from it", bool
    )
    seed: int = setting(0, "seed of folds and shuffles", int, metavar="N", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_p and not self.permutations:
            raise InputError("--min-p goes on from the permutations, so it cannot go with --permutations 0.")
        if self.min_p and not {"voxel", "association"} & set(self.tests):
            raise InputError("--min-p refines the voxel and association tests. Add one of them to --tests.")
        if "tfce" in self.tests and not self.permutations:
            raise InputError("--tests tfce needs permutations, so it cannot go with --permutations 0.")

    @property
    def fold_column(self) -> str | None:
        """The table column that gives the folds, if one does."""
        text = str(self.folds)
        return None if self.folds is None or text.lower() == "loo" or text.lstrip("-").isdigit() else text


@dataclass(frozen=True)
class LocalSettings(Settings):
    """Scores of small parts of the brain on their own."""

    per_region: bool = setting(False, "also score each region of the atlas alone", bool)
    searchlight: float | None = setting(
        None, "also score the sphere of this radius around each voxel or vertex", float,
        metavar="MM", above=0, most=50, examples=(3.0,),
    )  # fmt: skip


@dataclass(frozen=True)
class GroupSettings(Settings):
    """An analysis for each member of a group."""

    by: str | None = setting(
        None, "analyse each value of this column on its own, and then test them as a group",
        metavar="COLUMN", examples=("participant_id",),
    )  # fmt: skip
