"""The `llms` of a spec or of the command line, and the entries that name them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.yaml_files import locate, read_yaml
from causal_tasks.llm.providers.prices import check_cap_can_hold
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import validate
from sweeps.spec.document import Spec, blame, dotted


def configured_llms(spec: Spec) -> dict[str, Llm]:
    return {name: checked_llm(name, entry) for name, entry in spec.settings.llms.items()}


def checked_llm(name: str, entry: Any) -> Llm:
    if isinstance(entry, Mapping):
        for key in (key for key, value in entry.items() if isinstance(value, list)):
            raise InputError(
                f"{locate(entry, key)}`llms` has no grid axes. Give each setting of {key!r} an LLM of its own."
            )
    llm = validate(Llm, entry, f"the LLM {name!r}")
    with blame(entry, "max_usd"):
        check_cap_can_hold(llm)
    return llm


def llms_from_arguments(arguments: Iterable[str]) -> dict[str, Any]:
    """Each is a model's name, or a YAML file with one LLM's settings or with `llms`."""
    entries: dict[str, Any] = {}
    for argument in arguments:
        path = Path(argument).expanduser()
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            found = {argument: {"model": argument}}
        elif not isinstance(document := read_yaml(path), Mapping):
            raise InputError(f"{path} must be a mapping: one LLM's settings, or `llms` as in a spec.")
        elif not isinstance(found := document.get("llms", {path.stem: document}), dict) or not found:
            raise InputError(f"{locate(document, 'llms')}`llms` must map names to settings.")
        for name in entries.keys() & found.keys():
            raise InputError(f"--llm gives {name!r} twice. Rename one.")
        entries |= found
    return entries


def llms_named(entry: Mapping[str, Any], name: str | None, llms: Mapping[str, Llm]) -> list[str]:
    """An entry that names no LLM is for each of them."""
    if not llms:
        raise InputError(f"{locate(entry)}this needs an LLM. Add one under `llms`, or give one with --llm.")
    if name is not None and name not in llms:
        raise InputError(f"{locate(entry, 'llm')}`llms` has no {name!r}. {suggest_name(name, llms)}")
    return list(llms) if name is None else [name]


def llm_columns(name: str, llm: Llm) -> dict[str, Any]:
    settings = llm.to_model().model_dump(mode="json", exclude={"api_base"}, exclude_defaults=True)
    cutoff = llm.model_dump(mode="json", include={"training_cutoff"}, exclude_defaults=True)
    return dotted("llm", {"name": name, **settings, **cutoff})
