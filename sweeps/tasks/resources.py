"""The `resources` of a method's entry. None of it is part of a trial's key."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate
from causal_tasks.methods.registry import BUILTIN_METHODS
from causal_tasks.parameters import Parameters, validate
from cluster.resources import Resources
from sweeps.spec.document import Limits

KEY = "resources"


class ResourcesEntry(Parameters):
    cpus: int = Field(default=1, ge=1, le=100_000)
    gpus: float = Field(default=0, ge=0, le=100_000)
    memory_gb: float | None = Field(default=None, ge=0.01, le=1e6)
    seconds: float | None = Field(default=None, gt=0)

    @field_validator("gpus")
    @classmethod
    def _whole_or_a_share(cls, gpus: float) -> float:
        if gpus % 1 and not 0.01 <= gpus < 1:
            raise ValueError("expected a whole number, or a share of one GPU from 0.01 up")
        return gpus


def is_ours(method: Method) -> bool:
    """A user's own method may have a parameter of that name."""
    return KEY not in method.parameters.model_fields


def resources_of(
    entry: Mapping[str, Any], method: Method, limits: Limits, asks_llm: bool, is_parallel: bool
) -> Resources:
    """What its trials reserve, and their time limit."""
    waits = method.waits or asks_llm
    is_given = entry.get(KEY) is not None and is_ours(method)
    given = validate(ResourcesEntry, entry[KEY], f"`{KEY}`") if is_given else ResourcesEntry()
    if waits and given.model_fields_set - {"seconds"}:
        raise InputError(
            f"{locate(entry, KEY)}{entry['method']!r} holds no worker, so it takes only `seconds`. "
            "`trainers` says where its models are trained."
        )
    if given.gpus and entry["method"] in BUILTIN_METHODS:
        raise InputError(
            f"{locate(entry, KEY)}{entry['method']!r} runs on the CPU, so a GPU would be held and not used. "
            "Remove `gpus`, which is for methods of your own."
        )
    seconds, memory_gb = given.seconds or limits.trial_seconds, given.memory_gb or limits.memory_gb
    if waits:
        return Resources(0, seconds=seconds)
    return Resources(given.cpus, given.gpus, memory_gb, seconds, is_parallel and given.cpus > 1)
