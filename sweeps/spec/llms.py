"""This module reads the `llms` of a spec or of the command line, and finds those that an entry refers to."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.yaml_files import locate, read_yaml
from causal_tasks.llm.providers.prices import check_cap_can_hold
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import validate
from sweeps.spec.checks import locate_errors
from sweeps.spec.document import Spec
from sweeps.spec.labels import flatten_columns


def read_llms(spec: Spec) -> dict[str, Llm]:
    """Return the checked settings of each of a spec's LLMs, by name."""
    return {name: validate_llm(name, entry) for name, entry in spec.settings.llms.items()}


def validate_llm(name: str, entry: Any) -> Llm:
    """Return the settings of one LLM. Raise `InputError` if they have a fault, or their spending cap cannot hold."""
    if isinstance(entry, Mapping):
        for key, value in entry.items():
            if isinstance(value, list):
                raise InputError(
                    f"{locate(entry, key)}`llms` has no grid axes. Give each setting of {key!r} an LLM of its own."
                )
    llm = validate(Llm, entry, f"the LLM {name!r}")
    with locate_errors(entry, "max_usd"):
        check_cap_can_hold(llm)
    return llm


def read_llm_arguments(arguments: Iterable[str]) -> dict[str, Any]:
    """Return the unchecked entries that the values of `--llm` stand for, by name.

    Each value is a model's name, or a YAML file that holds either one LLM's settings or `llms` as in a spec.
    """
    entries: dict[str, Any] = {}
    for argument in arguments:
        for name, entry in _read_argument(argument).items():
            if name in entries:
                raise InputError(f"--llm gives {name!r} twice. Rename one.")
            entries[name] = entry
    return entries


def _read_argument(argument: str) -> dict[str, Any]:
    path = Path(argument).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return {argument: {"model": argument}}
    document = read_yaml(path)
    if not isinstance(document, Mapping):
        raise InputError(f"{path} must be a mapping: one LLM's settings, or `llms` as in a spec.")
    entries = document.get("llms", {path.stem: document})
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{locate(document, 'llms')}`llms` must map names to settings.")
    return entries


def select_llm_names(entry: Mapping[str, Any], name: str | None, llms: Mapping[str, Llm]) -> list[str]:
    """Return the names of the LLMs that an entry is for: the one that it names, or all if `name` is None."""
    if not llms:
        raise InputError(f"{locate(entry)}this needs an LLM. Add one under `llms`, or give one with --llm.")
    if name is None:
        return list(llms)
    if name not in llms:
        raise InputError(f"{locate(entry, 'llm')}`llms` has no {name!r}. {suggest_name(name, llms)}")
    return [name]


def make_llm_columns(name: str, llm: Llm) -> dict[str, Any]:
    """Return the result columns that describe an LLM. Its address and its default settings are left out."""
    settings = llm.to_model().model_dump(mode="json", exclude={"api_base"}, exclude_defaults=True)
    cutoff = llm.model_dump(mode="json", include={"training_cutoff"}, exclude_defaults=True)
    return flatten_columns("llm", {"name": name, **settings, **cutoff})
