"""This module holds the options that say how a sweep is run. None of them changes a result."""

from dataclasses import dataclass

from causal_tasks.errors import InputError


@dataclass(frozen=True)
class RunOptions:
    """`RunOptions` say where a sweep runs, and what it may use.

    Attributes:
        address: The address of a Ray cluster's head.
        cpus: The most CPUs to use.
        retry_failed: Whether to run failed and timed-out trials again.
        progress: Whether to show a progress line.
        offline: Whether to use cached LLM replies only.
    """

    address: str | None = None
    cpus: int | None = None
    retry_failed: bool = False
    progress: bool = True
    offline: bool = False

    def __post_init__(self) -> None:
        if self.cpus is not None and (not isinstance(self.cpus, int) or self.cpus < 1):
            raise InputError(f"The number of CPUs must be a whole number of 1 or more, got {self.cpus!r}.")
