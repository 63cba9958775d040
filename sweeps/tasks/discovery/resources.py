"""This module reads the `resources` of a method's entry. They are no part of a trial's key."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import locate
from causal_tasks.methods.registry import BUILTIN_METHODS
from causal_tasks.parameters import Parameters, validate
from causal_tasks.plug_ins.command_line import is_program_entry
from cluster.resources import Resources
from sweeps.spec.document import Limits

RESOURCES_KEY = "resources"
_MIN_GPU_SHARE = 0.01


class ResourcesEntry(Parameters):
    """A `ResourcesEntry` says what each trial of one method reserves. Its limits overrule the spec's `limits`."""

    cpus: int = Field(default=1, ge=1, le=100_000)
    gpus: float = Field(default=0, ge=0, le=100_000)
    memory_gb: float | None = Field(default=None, ge=0.01, le=1e6)
    seconds: float | None = Field(default=None, gt=0)

    @field_validator("gpus")
    @classmethod
    def _check_gpus(cls, gpus: float) -> float:
        is_whole = gpus % 1 == 0
        if not is_whole and not _MIN_GPU_SHARE <= gpus < 1:
            raise ValueError(f"expected a whole number, or a share of one GPU from {_MIN_GPU_SHARE} up")
        return gpus


def takes_resources(method: Method) -> bool:
    """Return whether `resources` has its usual meaning. A user's own method may have a parameter of that name."""
    return RESOURCES_KEY not in method.parameters.model_fields


def read_resources(
    entry: Mapping[str, Any], method: Method, limits: Limits, *, asks_llm: bool, is_parallel: bool
) -> Resources:
    """Return what the trials of a method's entry reserve, and their limits.

    Args:
        entry: An entry of `methods`.
        method: The method that the entry names.
        limits: The spec's limits, which hold where the entry gives none.
        asks_llm: Whether the method asks an LLM as it runs.
        is_parallel: Whether the method can send parts of its work to other processes.

    Raises:
        InputError: If the entry asks for something that the method could not use.
    """
    requested = ResourcesEntry()
    if entry.get(RESOURCES_KEY) is not None and takes_resources(method):
        requested = validate(ResourcesEntry, entry[RESOURCES_KEY], f"`{RESOURCES_KEY}`")
    is_io_bound = method.waits or asks_llm
    if is_io_bound and requested.model_fields_set - {"seconds"}:
        raise InputError(
            f"{locate(entry, RESOURCES_KEY)}{entry['method']!r} holds no worker, so it takes only `seconds`. "
            "`trainers` says where its models are trained."
        )
    if requested.gpus and entry["method"] in BUILTIN_METHODS and not is_program_entry(entry):
        raise InputError(
            f"{locate(entry, RESOURCES_KEY)}{entry['method']!r} runs on the CPU, so a GPU would be held and not used. "
            "Remove `gpus`, which is for methods of your own."
        )
    seconds = requested.seconds or limits.trial_seconds
    if is_io_bound:
        return Resources(cpus=0, seconds=seconds)
    return Resources(
        cpus=requested.cpus,
        gpus=requested.gpus,
        memory_gb=requested.memory_gb or limits.memory_gb,
        seconds=seconds,
        is_parallel=is_parallel and requested.cpus > 1,
    )
