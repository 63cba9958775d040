"""Finding a spec and checking its top level. Its data sets, priors and methods are checked as they are planned."""

import glob
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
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
from sweeps.spec.objects import without_objects

PRESETS = Path(__file__).parents[1] / "presets"
CATALOGUE_PREFIX = "catalogue:"
SpecLike = str | os.PathLike[str] | Mapping[str, Any]


class Limits(Parameters):
    trial_seconds: float | None = Field(default=None, gt=0)
    memory_gb: float | None = Field(default=None, ge=0.01, le=1e6)
    wait_for_nodes: float | None = Field(default=None, ge=0)
    start_seconds: float = Field(default=600, gt=0)


class Trainers(Parameters):
    """Where DSCMs are trained. None of it is part of a trial's key."""

    gpus: Annotated[int, Field(ge=0, strict=True)] | Literal["auto"] = "auto"
    gpu_fraction: float = Field(default=1, ge=0.01, le=1)
    image_workers: int | None = Field(default=None, ge=1)
    storage: Text | None = None


class Settings(Parameters):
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
    def _has_trials(self) -> Self:
        if self.datasets or self.methods or self.fits or not self.memorisation:
            if not self.datasets:
                raise ValueError("it needs 'datasets'")
            if not self.methods and (self.tune is not None or not self.fits):
                raise ValueError("it needs 'methods'")
        return self

    @field_validator("name")
    @classmethod
    def _can_name_experiments(cls, name: str) -> str:
        if (
            not 0 < len(name) <= 100
            or "/" in name
            or not name.isprintable()
            or name != name.strip()
            or name == "Default"
        ):
            raise ValueError("expected 1 to 100 characters without '/', and not MLflow's own 'Default'")
        return name

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> tuple[int, ...]:
        return count_or_list(seeds)


def count_or_list(seeds: Any) -> tuple[int, ...]:
    seeds = int(seeds) if isinstance(seeds, str) and seeds.isdecimal() else seeds
    if isinstance(seeds, int) and not isinstance(seeds, bool) and 1 <= seeds <= MAX_TRIALS:
        return tuple(range(seeds))
    if isinstance(seeds, list | tuple | range) and seeds:
        return tuple(dict.fromkeys(map(_seed, seeds)))
    raise ValueError(f"expected a count from 1 to {MAX_TRIALS:,}, or a list of seeds")


def _seed(seed: Any) -> int:
    try:
        return check_seed(seed)
    except InputError:
        raise ValueError("expected whole numbers of 0 or more") from None


@dataclass(frozen=True)
class Spec:
    """`document` knows its lines. Paths in it are relative to `folder`, or else to `data_folder`.

    `files` has where each path, as written, was found. Those that it starts with are not looked for.
    `objects` are tables, graphs and priors that were given in place of paths, by the names that stand for them.
    """

    settings: Settings
    document: Mapping[str, Any]
    folder: Path
    text: str
    data_folder: Path | None = None
    files: dict[str, Path] = field(default_factory=dict)
    objects: Mapping[str, Any] = field(default_factory=dict)

    def path(self, written: str) -> Path:
        if written not in self.files:
            self.files[written] = find_file(written, self.folder, self.data_folder)
        return self.files[written]

    def has_file(self, written: str) -> bool:
        """Return whether that path names a file. Unlike `path`, this records nothing in `files`."""
        return (self.files.get(written) or find_file(written, self.folder, self.data_folder)).is_file()

    def find_catalogue_file(self, name: str, file_name: str) -> Path:
        """Return a converted file of the catalogue. It is recorded in `files`, so that a job carries it along."""
        key = f"{CATALOGUE_PREFIX}{name}:{file_name}"
        if key not in self.files:
            self.files[key] = fetch_file(name, file_name)
        return self.files[key]

    def glob(self, pattern: PurePath) -> list[str]:
        """The paths, as they would be written, that match it. Those in `files` count, since a job has only them."""
        expanded, folders = Path(pattern).expanduser(), filter(None, (self.folder, self.data_folder))
        on_disk = (path for folder in folders for path in glob.glob(str(expanded), root_dir=folder))  # noqa: PTH207
        known = (PurePath(written) for written, path in self.files.items() if path.exists())
        matching = (str(path) for path in known if len(path.parts) == len(expanded.parts) and path.match(str(expanded)))
        return sorted({*on_disk, *matching})

    def with_settings(self, **changes: Any) -> "Spec":
        """Those that are None or empty change nothing."""
        given = {name: value for name, value in changes.items() if value}
        return replace(self, settings=self.settings.model_copy(update=given))


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_spec(
    spec: SpecLike, data: str | os.PathLike[str] | None = None, llms: Mapping[str, Any] | None = None
) -> Spec:
    """From a file, a preset's name or a mapping. `llms`, if given, replace the spec's own."""
    loaded = _read_spec(spec)
    _check_has_no_credentials(loaded.document)
    forget_sources()
    if data is not None:
        if not (data_folder := Path(data).expanduser().absolute()).is_dir():
            raise InputError(f"--data names {data_folder}, which is not a folder.")
        loaded = replace(loaded, data_folder=data_folder)
    return loaded.with_settings(llms=dict(llms or {}))


def _check_has_no_credentials(document: Mapping[str, Any]) -> None:
    """A spec's whole text is stored, even those of its LLMs that `--llm` replaces."""
    for name, entry in (document.get("llms") or {}).items():
        for path, _ in find_written_credentials(entry):
            if path == ("api_base",):
                raise InputError(f"{locate(entry, 'api_base')}the LLM {name!r}: {CREDENTIALS_IN_ADDRESS}.")
            raise InputError(f"{locate(entry, str(path[0]))}the LLM {name!r}: {describe_written_credential(path)}.")


def _read_spec(spec: SpecLike) -> Spec:
    if isinstance(spec, Mapping):
        spec, objects = without_objects(spec)
        text = json.dumps(spec, default=str, indent=2)
        return Spec(validate(Settings, spec, "the spec"), spec, Path.cwd(), text, objects=objects)
    path = Path(spec).expanduser()
    if not path.is_file() and str(spec) in preset_names():
        path = PRESETS / f"{spec}.yaml"
    elif not path.suffix and not path.exists():
        raise InputError(f"{str(spec)!r} is neither a file nor a preset. {suggest_name(str(spec), preset_names())}")
    text = read_text(path)
    document = parse_yaml(text, str(path))
    if not isinstance(document, Mapping):
        raise InputError(f"{path} must be a mapping with `datasets` and `methods`. Is it a sweep spec?")
    document = replace_items(document, {"name": path.stem, **document})
    return Spec(validate(Settings, document, "the spec"), document, path.absolute().parent, text)


@contextmanager
def blame(entry: Any, *path: str, about: str = "") -> Iterator[None]:
    """Start the message of an `InputError` with the spec's line that led to it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{locate(entry, *path)}{about}{error}") from None


def entry_mapping(entry: Any, section: str, example: str, document: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(entry, Mapping):
        raise InputError(f"{locate(document, section)}each of `{section}` must be like {example}, got {entry!r}.")
    return entry


def require_key(entry: Mapping[str, Any], keys: Sequence[str], message: str) -> None:
    """Refuse an entry with none of `keys`, pointing at the key that looks like a misspelling of one."""
    if any(entry.get(key) is not None for key in keys):
        return
    for given in entry:
        if given not in keys and (meant := get_close_matches(str(given).lower(), keys, n=1, cutoff=0.7)):
            raise InputError(f"{locate(entry, given)}unknown key {given!r}. Did you mean {meant[0]!r}?")
    raise InputError(f"{locate(entry)}{message}")


def dotted(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings as result columns. Unset ones are left out, and a list becomes its JSON."""
    columns: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            columns |= dotted(f"{prefix}.{key}", value)
        elif value is not None and value != []:
            columns[f"{prefix}.{key}"] = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
    return columns
