"""This module finds a spec and checks its top level. Data sets, priors and methods are checked as they are planned."""

import glob
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from causal_tasks.data.catalogue.cache import fetch_file
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.text import read_text
from causal_tasks.io.yaml_files import format_yaml, locate, parse_yaml, replace_items
from causal_tasks.llm.credentials import describe_written_credential, find_written_credentials
from causal_tasks.llm.settings import CREDENTIALS_IN_ADDRESS
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.plug_ins.loading import forget_sources
from causal_tasks.plug_ins.programs import ProgramReader
from causal_tasks.randomness import check_seed
from sweeps.spec.composition.inheritance import EXTENDS_KEY, WrittenSpec, apply_extends
from sweeps.spec.composition.overrides import NAMED_SECTIONS, apply_override
from sweeps.spec.files import find_file, has_module
from sweeps.spec.grid import MAX_TRIALS
from sweeps.spec.objects import extract_objects
from sweeps.spec.race import RaceSettings

PRESETS_FOLDER = Path(__file__).parents[1] / "presets"
CATALOGUE_PREFIX = "catalogue:"
MAX_NAME_LENGTH = 100
SpecLike = str | os.PathLike[str] | Mapping[str, Any]


class Limits(Parameters):
    """`Limits` bound the time and memory of each trial, and the time that a run waits for its workers."""

    trial_seconds: float | None = Field(default=None, gt=0)
    memory_gb: float | None = Field(default=None, ge=0.01, le=1e6)
    wait_for_nodes: float | None = Field(default=None, ge=0)
    start_seconds: float = Field(default=600, gt=0)


class Trainers(Parameters):
    """`Trainers` say where DSCMs are trained. None of these settings is part of a trial's key."""

    gpus: Annotated[int, Field(ge=0, strict=True)] | Literal["auto"] = "auto"
    gpu_fraction: float = Field(default=1, ge=0.01, le=1)
    image_workers: int | None = Field(default=None, ge=1)
    storage: Text | None = None


class Settings(Parameters):
    """`Settings` are the top-level keys of a spec. The entries of each section are left as they were written.

    `extends` is always None here, because it is applied before the settings are checked.
    """

    name: Text
    extends: Text | None = None
    seeds: tuple[int, ...] = (0,)
    datasets: list[Any] = Field(default=[], min_length=1)
    llms: dict[str, Any] = Field(default_factory=dict)
    priors: dict[str, Any] = Field(default_factory=dict)
    methods: list[Any] = Field(default=[], min_length=1)
    memorisation: list[Any] = Field(default=[], min_length=1)
    fits: list[Any] = Field(default=[], min_length=1)
    exclude: list[Any] = Field(default_factory=list)
    metrics: Texts = ()
    plug_ins: dict[str, Text] = Field(default_factory=dict)
    encoding: Text | None = None
    trainers: Trainers = Trainers()
    tune: dict[str, Any] | None = None
    race: RaceSettings | None = None
    leaderboard: bool = False
    limits: Limits = Limits()
    tracking: Literal["trials", "summaries"] = "trials"

    @model_validator(mode="after")
    def _check_has_trials(self) -> Self:
        is_only_memorisation = self.memorisation and not (self.datasets or self.methods or self.fits)
        if is_only_memorisation:
            return self
        if not self.datasets:
            raise ValueError("it needs 'datasets'")
        if not self.methods and (self.tune is not None or not self.fits):
            raise ValueError("it needs 'methods'")
        return self

    @model_validator(mode="after")
    def _check_race_is_not_tuned(self) -> Self:
        if self.race is not None and self.tune is not None:
            raise ValueError("it cannot have both `race` and `tune`, since a search drops poor settings by itself")
        return self

    @model_validator(mode="after")
    def _check_leaderboard_is_whole_grid(self) -> Self:
        if self.leaderboard and (self.race is not None or self.tune is not None):
            raise ValueError(
                "a sweep on the leaderboard takes neither `race` nor `tune`, since every method there is tuned alike. "
                "List the method's settings in `methods`, or set `leaderboard: false`"
            )
        return self

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        """Refuse a name that could not name the sweep's MLflow experiments."""
        is_plain = name.isprintable() and name == name.strip() and "/" not in name
        if not is_plain or not 0 < len(name) <= MAX_NAME_LENGTH or name == "Default":
            raise ValueError(f"expected 1 to {MAX_NAME_LENGTH} characters without '/', and not MLflow's own 'Default'")
        return name

    @field_validator("seeds", mode="before")
    @classmethod
    def _parse_seeds(cls, seeds: Any) -> tuple[int, ...]:
        return parse_seeds(seeds)


def parse_seeds(seeds: Any) -> tuple[int, ...]:
    """Return the seeds 0 to n - 1 for a count n, or the distinct seeds of a list.

    Raises:
        ValueError: If `seeds` is neither. Pydantic adds the name of the key to the message.
    """
    if isinstance(seeds, str) and seeds.isdecimal():
        seeds = int(seeds)
    if isinstance(seeds, int) and not isinstance(seeds, bool) and 1 <= seeds <= MAX_TRIALS:
        return tuple(range(seeds))
    if isinstance(seeds, list | tuple | range) and seeds:
        try:
            return tuple(dict.fromkeys(check_seed(seed) for seed in seeds))
        except InputError:
            raise ValueError("expected whole numbers of 0 or more") from None
    raise ValueError(f"expected a count from 1 to {MAX_TRIALS:,}, or a list of seeds")


@dataclass(frozen=True)
class Spec:
    """A `Spec` describes a sweep, and finds the files that the description names.

    Attributes:
        settings: The checked top level.
        document: The spec's keys, with `extends` and `--set` applied. It knows the file and the line of each key.
        folder: The folder that its paths are relative to.
        text: The text of the spec, which the ledger stores. It needs no other spec: if `extends` or `--set` is used,
            it is `document` as YAML, and otherwise it is the user's own text.
        data_folder: A second folder in which to look for its paths.
        files: The place where each written path was found. Paths that are here from the start are not looked for.
        objects: The tables, graphs and priors that were given in place of paths, by the names that stand for them.
        programs: The files of the programs that its methods run, as they were first read.
    """

    settings: Settings
    document: Mapping[str, Any]
    folder: Path
    text: str
    data_folder: Path | None = None
    files: dict[str, Path] = field(default_factory=dict)
    objects: Mapping[str, Any] = field(default_factory=dict)
    programs: ProgramReader = field(default_factory=ProgramReader)

    def resolve_path(self, written_path: str) -> Path:
        """Return the file that a path in the spec stands for, and record it in `files`."""
        return self.files.setdefault(written_path, self.find_path(written_path))

    def has_file(self, written_path: str) -> bool:
        """Return whether that path names a file. Unlike `resolve_path`, this records nothing in `files`."""
        return self.find_path(written_path).is_file()

    def find_path(self, written_path: str) -> Path:
        """Return the place of a path in the spec, and record nothing.

        The presets' files are looked at last, since a spec that extends a preset names them as the preset does.
        """
        if written_path in self.files:
            return self.files[written_path]
        path = find_file(written_path, self.folder, self.data_folder)
        preset_file = PRESETS_FOLDER / written_path
        is_preset_file = preset_file.parent == PRESETS_FOLDER and preset_file.suffix != ".yaml" and preset_file.exists()
        return preset_file if is_preset_file and not path.exists() else path

    def find_plug_in_folder(self, *names: str) -> str:
        """Return the folder in which to look for the first plug-in among these names of methods or functions.

        It is the folder that `plug_ins` gives, if the module is there. Otherwise it is the spec's own folder, which is
        where a copy of the spec on another machine has its plug-ins.
        """
        plug_in = next((name for name in names if ":" in name), "")
        module = plug_in.partition(":")[0].partition(".")[0]
        if module in self.settings.plug_ins:
            folder = self.folder / Path(self.settings.plug_ins[module]).expanduser()
            if has_module(folder, module):
                return str(folder.resolve())
        return str(self.folder)

    def find_catalogue_file(self, name: str, file_name: str) -> Path:
        """Return a converted file of the catalogue. It is recorded in `files`, so that a job carries it along."""
        key = f"{CATALOGUE_PREFIX}{name}:{file_name}"
        if key not in self.files:
            self.files[key] = fetch_file(name, file_name)
        return self.files[key]

    def glob(self, pattern: PurePath) -> list[str]:
        """Return the paths that match a pattern, as the spec would write them.

        The paths in `files` count too, because a job has no others.
        """
        expanded = Path(pattern).expanduser()
        matches: set[str] = set()
        for folder in (self.folder, self.data_folder):
            if folder is not None:
                matches.update(glob.glob(str(expanded), root_dir=folder))  # noqa: PTH207
        recorded_paths = [PurePath(written_path) for written_path, path in self.files.items() if path.exists()]
        for path in recorded_paths:
            if len(path.parts) == len(expanded.parts) and path.match(str(expanded)):
                matches.add(str(path))
        return sorted(matches)

    def with_settings(self, **changes: Any) -> "Spec":
        """Return a copy with some top-level settings replaced. A value that is None or empty changes nothing."""
        updates = {name: value for name, value in changes.items() if value}
        return replace(self, settings=self.settings.model_copy(update=updates))


def list_preset_names() -> list[str]:
    """Return the names of the specs that ship with the package."""
    return sorted(path.stem for path in PRESETS_FOLDER.glob("*.yaml"))


def load_spec(
    spec: SpecLike,
    data: str | os.PathLike[str] | None = None,
    llms: Mapping[str, Any] | None = None,
    overrides: Iterable[str] = (),
) -> Spec:
    """Read a spec and check its top level.

    Args:
        spec: The spec, as a file, the name of a preset or a mapping.
        data: A second folder in which to look for the spec's files.
        llms: The LLMs to use in place of the spec's own.
        overrides: The values of `--set`, such as `seeds=3`. They are applied in order, after `extends`.

    Raises:
        InputError: If the spec cannot be read, its top level has a fault, or it holds a credential.
    """
    objects: Mapping[str, Any] = {}
    if isinstance(spec, Mapping):
        mapping, objects = extract_objects(spec)
        written = WrittenSpec(mapping, json.dumps(mapping, default=str, indent=2))
    else:
        written = _read_file_or_preset(str(spec), Path())
    document, text = _compose(written, list(overrides))
    loaded = Spec(validate(Settings, document, "the spec"), document, written.folder, text, objects=objects)
    _check_has_no_credentials(document)
    forget_sources()
    if data is not None:
        data_folder = Path(data).expanduser().absolute()
        if not data_folder.is_dir():
            raise InputError(f"--data names {data_folder}, which is not a folder.")
        loaded = replace(loaded, data_folder=data_folder)
    return loaded.with_settings(llms=dict(llms or {}))


def _read_file_or_preset(name: str, folder: Path) -> WrittenSpec:
    """Read the file of that name, relative to `folder`, or else the preset. The spec's default name is the file's."""
    path = folder / Path(name).expanduser()
    is_preset = not path.is_file() and name in list_preset_names()
    if is_preset:
        path = PRESETS_FOLDER / f"{name}.yaml"
    elif not path.suffix and not path.exists():
        raise InputError(f"{name!r} is neither a file nor a preset. {suggest_name(name, list_preset_names())}")
    text = read_text(path)
    document = parse_yaml(text, str(path))
    if not isinstance(document, Mapping):
        raise InputError(f"{path} must be a mapping with `datasets` and `methods`. Is it a sweep spec?")
    return WrittenSpec(replace_items(document, {"name": path.stem, **document}), text, path, is_preset)


def _compose(written: WrittenSpec, overrides: list[str]) -> tuple[Mapping[str, Any], str]:
    """Return the keys and the text of a spec, with `extends` and the overrides applied."""
    if written.document.get(EXTENDS_KEY) is None and not overrides:
        return written.document, written.text
    document = apply_extends(written, _read_file_or_preset)
    for assignment in overrides:
        document = apply_override(document, assignment)
    document = _remove_nulls(document)
    return document, format_yaml(document)


def _remove_nulls(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Remove each top-level key, prior and LLM that is null. A misspelt key stays, so that it is reported."""
    kept = {key: value for key, value in document.items() if value is not None or key not in Settings.model_fields}
    for section in NAMED_SECTIONS:
        entries = kept.get(section)
        if isinstance(entries, Mapping):
            kept[section] = replace_items(
                entries, {name: entry for name, entry in entries.items() if entry is not None}
            )
    return replace_items(document, kept)


def _check_has_no_credentials(document: Mapping[str, Any]) -> None:
    """Refuse a credential in any LLM, even one that `--llm` replaces, because the spec's whole text is stored."""
    for name, entry in (document.get("llms") or {}).items():
        credential = next(iter(find_written_credentials(entry)), None)
        if credential is None:
            continue
        path, _ = credential
        problem = CREDENTIALS_IN_ADDRESS if path == ("api_base",) else describe_written_credential(path)
        raise InputError(f"{locate(entry, str(path[0]))}the LLM {name!r}: {problem}.")
