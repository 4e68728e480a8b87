"""What each column of the table is used for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from nipype_pronto.errors import raise_problems
from nipype_pronto.io.study import lesion_volume
from nipype_pronto.io.study.cells import ReadingLog, Table, name_key, recode
from nipype_pronto.io.study.class_names import names_of_codes
from nipype_pronto.io.study.conditions import Condition, parse_conditions
from nipype_pronto.io.study.covariates import choose_features, unique_name
from nipype_pronto.io.study.grouping import PARTICIPANT_COLUMNS, run_column
from nipype_pronto.io.study.locate import PathPattern, parse_files, parse_images, pattern_columns
from nipype_pronto.settings import TableSettings, TaskSettings, flag


@dataclass(frozen=True)
class ModelNeeds:
    """What a saved model needs from the table of a new cohort."""

    classes: tuple[str, ...] = ()
    confounds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each confound's levels, which are empty for a numeric one."""
    features: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each feature modality's columns."""
    class_names: Mapping[str, str] = field(default_factory=dict)
    """The class that each code stands for."""
    ipw: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The levels of each balanced column, for the other rows of --train-on."""


@dataclass(frozen=True)
class Request:
    """The settings that a study is read with. See `read_study` for each."""

    columns: TableSettings
    task: TaskSettings
    regression: bool
    fold_column: str | None = None
    controls: str | None = None
    separate_features: bool = False
    trained: ModelNeeds | None = None

    def class_names(self, labels: Iterable[str]) -> Mapping[str, str]:
        """The name of each code, by --classes or by the saved model, given the labels that there are."""
        return self.trained.class_names if self.trained else names_of_codes(self.columns.classes, labels)


@dataclass(frozen=True)
class EventColumn:
    """A column that is looked for in the events files, as the table of runs lacks it."""

    name: str
    option: str


@dataclass
class Roles:
    """Positions of columns, by use. With events, the target is not in the table."""

    participant: int | None = None
    target: int | None = None
    groups: int | None = None
    folds: int | None = None
    weights: int | None = None
    controls: int | None = None
    sites: int | None = None
    """The column to harmonise, which is also among the confounds and the strata."""
    strata: list[int] = field(default_factory=list)
    confounds: list[int] = field(default_factory=list)
    ipw: list[int] = field(default_factory=list)
    categorical: list[int] = field(default_factory=list)
    features: dict[str, list[int]] = field(default_factory=dict)
    images: dict[str, PathPattern] = field(default_factory=dict)
    events: PathPattern = ()
    event_columns: dict[int, EventColumn] = field(default_factory=dict)
    """By the position that each has once the samples' table is extended by them."""
    where: list[Condition] = field(default_factory=list)
    train_on: Condition | None = None
    only_predicts: bool = False
    measures_lesions: bool = False

    def add_sites(self, column: int) -> None:
        self.sites = column
        self.confounds, self.strata = (
            list(dict.fromkeys([*some, column])) for some in (self.confounds, self.strata)
        )

    def conditions(self, *, of_events: bool) -> tuple[list[Condition], Condition | None]:
        """The --where and --train-on that are about the events' columns, or about the table's own."""
        where = [one for one in self.where if (one.column in self.event_columns) == of_events]
        applies = self.train_on and (self.train_on.column in self.event_columns) == of_events
        return where, self.train_on if applies else None

    def file_columns(self) -> list[int]:
        """The columns that go into paths."""
        return pattern_columns(*self.images.values(), self.events)

    def needed(self) -> list[int]:
        """The table's own columns, apart from the target, in which a row must have a value."""
        design = () if self.only_predicts else (self.groups, *self.strata, *self.ipw)
        single = (self.participant, self.folds, self.weights, self.controls)
        conditions = [one.column for one in (*self.where, self.train_on) if one]
        features = [at for columns in self.features.values() for at in columns]
        used = (*single, *design, *self.confounds, *self.file_columns(), *features, *conditions)
        return list(dict.fromkeys(at for at in used if at is not None and at not in self.event_columns))

    def free_columns(self, table: Table, target: int | None) -> list[int]:
        """The columns that could be participant ids under another name."""
        taken = {target, self.folds, self.weights, run_column(table)}
        taken.update(self.confounds, self.ipw, *self.features.values())
        return [at for at in range(len(table.header)) if at not in taken]


def assign_roles(
    table: Table, request: Request, images: dict[str, PathPattern] | None, log: ReadingLog
) -> Roles:
    """Find every column that the request names, and add a problem to the log for each that is not there.

    They are raised at once only if the other checks cannot go on without them.
    `images` says where each modality's files are. If it is None, the request's --image says so.
    """
    columns, task, trained = request.columns, request.task, request.trained

    def several(names: tuple[str, ...], use: str) -> list[int]:
        positions = {name: table.find(name) for name in names}
        log.problems += [table.lacks(name, use) for name, at in positions.items() if at is None]
        return list(dict.fromkeys(at for at in positions.values() if at is not None))

    def one(name: str | None, use: str) -> int | None:
        return next(iter(several((name,) if name else (), use)), None)

    def of_table_or_events(name: str, option: str) -> int | None:
        if not task.events or table.find(name) is not None:
            return one(name, option)
        known = {name_key(column.name): at for at, column in roles.event_columns.items()}
        at = known.get(name_key(name), len(table.header) + len(known))
        roles.event_columns.setdefault(at, EventColumn(name, option))
        return at

    roles = Roles(participant=table.find(*PARTICIPANT_COLUMNS), only_predicts=trained is not None)
    roles.where = parse_conditions("--where", columns.where, of_table_or_events, log)
    for condition in parse_conditions(
        "--train-on", [columns.train_on] if columns.train_on else [], of_table_or_events, log
    ):
        roles.train_on = condition
    rows_unknown = bool(log.problems)
    has_features = trained.features if trained else columns.features
    sources = columns.image or (() if has_features else ("image",))
    roles.images = parse_images(table, sources, log) if images is None else images
    if task.events:
        roles.events = parse_files(table, task.events, "--events", log)
        if not (sources or roles.images) or (
            len(table) > 1 and not all(map(pattern_columns, roles.images.values()))
        ):
            log.problems.append("With --events each row is a run, so --image must be a column or a pattern.")
    else:
        log.problems += [
            f"{flag(name)} is for a table of fMRI runs, so it needs --events."
            for name, value in vars(task).items()
            if value != getattr(TaskSettings, name) and name not in ("connectome", "time_axis")
        ]
    if trained:
        roles.target = None if task.events else table.find(columns.target or "")
        if roles.target is not None or task.events:
            # Only the p-values of scores need these, so a table without them is still predicted.
            roles.groups = table.find(columns.groups or "")
            roles.strata = [at for name in columns.strata if (at := table.find(name)) is not None]
            log.notes += [
                f"The table has no column {name!r}, so the p-values do not allow for it as the model's did."
                for name in (*columns.strata, columns.groups)
                if name and table.find(name) is None
            ]
        roles.measures_lesions = lesion_volume.MEASURED in trained.confounds
        confounds = tuple(name for name in trained.confounds if name != lesion_volume.MEASURED)
        roles.confounds = several(confounds, "a confound that the model removes")
        if columns.harmonise and (sites := table.find(columns.harmonise)) is not None:
            roles.add_sites(sites)
        for name, features in trained.features.items():
            roles.features[name] = several(tuple(features), "a feature of the model")
        raise_problems(log.problems)
        return roles

    if not columns.target:
        log.problems.append("Name the column to predict with --target.")
    if request.regression and columns.classes:
        log.problems.append("--classes is for classification, but the machine predicts a number. Drop one.")
    roles.target = None if task.events else one(columns.target, "--target")
    roles.groups = one(columns.groups, "--groups")
    if request.fold_column:
        roles.folds = of_table_or_events(request.fold_column, "--folds")
    roles.weights = one(columns.sample_weights, "--sample-weights")
    roles.strata = several(columns.strata, "--strata")
    measured = {lesion_volume.COLUMN} if table.find(lesion_volume.COLUMN) is None else set()
    roles.measures_lesions = bool(measured.intersection(columns.confounds))
    roles.confounds = several(
        tuple(name for name in columns.confounds if name not in measured), "--confounds"
    )
    if (sites := one(columns.harmonise, "--harmonise")) is not None and sites == roles.target:
        log.problems.append(
            f"--harmonise would remove the target {columns.target!r}. Name the column of sites."
        )
    elif sites is not None:
        roles.add_sites(sites)
    roles.ipw = several(columns.ipw, "--ipw")
    roles.categorical = several(columns.categorical, "--categorical")
    log.problems += [
        f"--categorical {table.header[at]} is about a confound, so name it in --confounds or --ipw too."
        for at in roles.categorical
        if at not in (*roles.confounds, *roles.ipw, *roles.strata)
    ]
    roles.controls = one(request.controls and control_column(table, request.controls, columns), "--controls")
    if roles.participant == roles.target:  # Telling people apart: their rows must be in several folds.
        roles.participant = None
    reserved = {at for at in (*roles.needed(), roles.target, run_column(table)) if at is not None}
    reserved |= {at for name in PARTICIPANT_COLUMNS if (at := table.find(name)) is not None}
    chosen = choose_features(table, columns.features, reserved, request.separate_features, log)
    for name, positions in chosen.items():
        if positions:
            roles.features[unique_name(name, [*roles.features, *roles.images])] = positions
    uses = {
        "--confounds": roles.confounds,
        "--ipw": roles.ipw,
        "--strata": roles.strata,
        "--features": [at for positions in chosen.values() for at in positions],
    }
    log.problems += [
        f"The target {columns.target!r} is also in {option}, which spoils the result. Remove it there."
        for option, positions in uses.items()
        if roles.target in positions
    ]
    runs_unknown = task.events and not (roles.events and roles.images and columns.target)
    if rows_unknown or runs_unknown or (request.regression and columns.classes):
        raise_problems(log.problems)
    return roles


def control_column(table: Table, controls: str, columns: TableSettings) -> str | None:
    """The COLUMN of COLUMN=VALUE, unless `controls` names a class."""
    name, equals, _ = controls.partition("=")
    target = columns.target or ""
    if not equals or name_key(name) == name_key(target):
        return None
    is_class = table.find(target) is not None and recode([controls], table[target])[0] >= 0
    return None if is_class else name
