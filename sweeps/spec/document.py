"""This module finds a spec and checks its top level. Data sets, priors and methods are checked as they are planned."""

import glob
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from causal_tasks.data.catalogue.cache import fetch_file
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.text import read_text
from causal_tasks.io.yaml_files import locate, parse_yaml, replace_items
from causal_tasks.llm.credentials import describe_written_credential, find_written_credentials
from causal_tasks.llm.settings import CREDENTIALS_IN_ADDRESS
from causal_tasks.parameters import Parameters, Text, Texts, validate
from causal_tasks.plug_ins.loading import forget_sources
from causal_tasks.randomness import check_seed
from sweeps.spec.files import find_file
from sweeps.spec.grid import MAX_TRIALS
from sweeps.spec.objects import extract_objects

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
    """`Settings` are the top-level keys of a spec. The entries of each section are left as they were written."""

    name: Text
    seeds: tuple[int, ...] = (0,)
    datasets: list[Any] = Field(default=[], min_length=1)
    llms: dict[str, Any] = Field(default_factory=dict)
    priors: dict[str, Any] = Field(default_factory=dict)
    methods: list[Any] = Field(default=[], min_length=1)
    memorisation: list[Any] = Field(default=[], min_length=1)
    fits: list[Any] = Field(default=[], min_length=1)
    metrics: Texts = ()
    encoding: Text | None = None
    trainers: Trainers = Trainers()
    tune: dict[str, Any] | None = None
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
        document: The spec as it was written. If it came from a file, it knows the line of each key.
        folder: The folder that its paths are relative to.
        text: The text of the spec, which the ledger stores.
        data_folder: A second folder in which to look for its paths.
        files: The place where each written path was found. Paths that are here from the start are not looked for.
        objects: The tables, graphs and priors that were given in place of paths, by the names that stand for them.
    """

    settings: Settings
    document: Mapping[str, Any]
    folder: Path
    text: str
    data_folder: Path | None = None
    files: dict[str, Path] = field(default_factory=dict)
    objects: Mapping[str, Any] = field(default_factory=dict)

    def resolve_path(self, written_path: str) -> Path:
        """Return the file that a path in the spec stands for, and record it in `files`."""
        if written_path not in self.files:
            self.files[written_path] = find_file(written_path, self.folder, self.data_folder)
        return self.files[written_path]

    def has_file(self, written_path: str) -> bool:
        """Return whether that path names a file. Unlike `resolve_path`, this records nothing in `files`."""
        path = self.files.get(written_path) or find_file(written_path, self.folder, self.data_folder)
        return path.is_file()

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
    spec: SpecLike, data: str | os.PathLike[str] | None = None, llms: Mapping[str, Any] | None = None
) -> Spec:
    """Read a spec and check its top level.

    Args:
        spec: The spec, as a file, the name of a preset or a mapping.
        data: A second folder in which to look for the spec's files.
        llms: The LLMs to use in place of the spec's own.

    Raises:
        InputError: If the spec cannot be read, its top level has a fault, or it holds a credential.
    """
    loaded = _read_mapping(spec) if isinstance(spec, Mapping) else _read_file_or_preset(spec)
    _check_has_no_credentials(loaded.document)
    forget_sources()
    if data is not None:
        data_folder = Path(data).expanduser().absolute()
        if not data_folder.is_dir():
            raise InputError(f"--data names {data_folder}, which is not a folder.")
        loaded = replace(loaded, data_folder=data_folder)
    return loaded.with_settings(llms=dict(llms or {}))


def _read_mapping(mapping: Mapping[str, Any]) -> Spec:
    document, objects = extract_objects(mapping)
    text = json.dumps(document, default=str, indent=2)
    return Spec(validate(Settings, document, "the spec"), document, Path.cwd(), text, objects=objects)


def _read_file_or_preset(name: str | os.PathLike[str]) -> Spec:
    path = Path(name).expanduser()
    if not path.is_file() and str(name) in list_preset_names():
        path = PRESETS_FOLDER / f"{name}.yaml"
    elif not path.suffix and not path.exists():
        raise InputError(
            f"{str(name)!r} is neither a file nor a preset. {suggest_name(str(name), list_preset_names())}"
        )
    text = read_text(path)
    document = parse_yaml(text, str(path))
    if not isinstance(document, Mapping):
        raise InputError(f"{path} must be a mapping with `datasets` and `methods`. Is it a sweep spec?")
    document = replace_items(document, {"name": path.stem, **document})
    return Spec(validate(Settings, document, "the spec"), document, path.absolute().parent, text)


def _check_has_no_credentials(document: Mapping[str, Any]) -> None:
    """Refuse a credential in any LLM, even one that `--llm` replaces, because the spec's whole text is stored."""
    for name, entry in (document.get("llms") or {}).items():
        credential = next(iter(find_written_credentials(entry)), None)
        if credential is None:
            continue
        path, _ = credential
        problem = CREDENTIALS_IN_ADDRESS if path == ("api_base",) else describe_written_credential(path)
        raise InputError(f"{locate(entry, str(path[0]))}the LLM {name!r}: {problem}.")
