"""This module defines the shape of a discovery method: a function, a model of its parameters, and tags."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import Field

from causal_tasks.data.checks import check_is_continuous
from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.results.result import Result
from causal_tasks.discovery.tags import InputFeature, LlmUse, Tags
from causal_tasks.errors import InputError
from causal_tasks.parameters import Parameters
from causal_tasks.priors.prior import Prior
from causal_tasks.records import Role

# Nothing calls a function of one of these names on a parameter class. A class that defined one would be ignored in
# silence, and its trials could get wrong results, so it is refused. Each value is the declaration to use instead.
_DECLARED_ON_THE_METHOD = {
    "expert": "LlmUse(expert=...)",
    "most_llm_calls": "LlmUse(max_calls=...)",
    "own_prior": "LlmUse(own_prior=...)",
    "prompts": "LlmUse(prompts=...)",
    "resampling": "Tags(resampling=...)",
    "revision": "Tags(versions=...)",
}


class MethodParameters(Parameters):
    """This is the base of a method's parameters. A subclass adds its own as pydantic fields.

    Args:
        bootstrap: The number of resamples of the rows to run the method on. The result is then their consensus graph,
            with each edge's frequency as its probability.

    Example:
        >>> class Settings(causal_tasks.MethodParameters):
        ...     threshold: float = 0.5
        >>> Settings(threshold="0.3").threshold
        0.3
    """

    bootstrap: int | None = Field(
        default=None,
        ge=0,
        le=100_000,
        description="resamples, for edge frequencies",
        exclude_if=lambda resamples: not resamples,
    )

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters for these data, with any default that depends on the data filled in."""
        return self

    def adapt_method(self, method: "Method", dataset: Dataset, has_prior: bool) -> "Method":
        """Return the method for this run, if these parameters decide what it `handles` or whether it takes a prior."""
        return method

    @classmethod
    def list_names(cls, entry: Mapping[str, Any]) -> list[str]:
        """Return the names of the parameters that a search may set in that entry of a spec."""
        return list(cls.model_fields)

    def is_random(self) -> bool:
        """Return whether the seed can change the result, apart from `bootstrap`. If not, a real table is run once."""
        return True

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for data that these parameters cannot handle. By default, categories are refused."""
        check_is_continuous(dataset, "this method")

    def check_prior(self, prior: Prior) -> None:
        """Raise `InputError` for a prior that these parameters cannot honour."""


@dataclass(frozen=True)
class Method:
    """A discovery method is a function, the model of its parameters, and tags that say what it takes and gives.

    Args:
        run: The function that finds the graph. It is called as `run(dataset, prior, parameters, context)`, and returns
            a `Result`. The prior is None if there is none.
        parameters: The subclass of `MethodParameters` that declares and validates the method's parameters.
        prior: Whether the method takes a prior: `none`, `optional` or `required`.
        version: A number that is part of every trial's key. Raise it whenever the same input gives another result.
        oracle: Whether the method is shown the true DAG, as `context.truth`. An oracle does not compete with others.
        warm_up: A function that runs once on each worker, before any trial is timed, for example to compile code.
        takes_images: Whether the method can use images. If not, data that have any are refused.
        waits: Whether the method is I/O-bound, because it waits for an LLM or for trainers. It then runs beside many
            others and holds no worker, so it must compute little.
        handles: The features of the input that the method allows for. With `time`, `intervened` or `missing` it reads
            them from `dataset.design`, and without them such data are refused. Without `group` it gets numbers that
            are centred within groups. With `constraints` it gets required and forbidden edges even if it takes no
            prior, and with `cycles` the required ones may form a cycle. With `determined` it gets tables in which a
            column duplicates others or is linear in them.
        role: The method's place in a comparison. A `competitor` is ranked, and so is an `agent`, whose iterations
            are shown too. A `prior_alone` ignores the data, and so does a `control`. A `variance_control` reads
            only the order of the columns' variances.
        baseline: The name of the method against which reports measure what a prior adds. By default it is the method
            itself, run without a prior.
        takes_expert: Whether the method has a parameter `ask`, which names an expert for it to question.
        tags: A function that is called as `tags(parameters, dataset)`, and returns the `Tags` of that run.
        llm_use: A function that is called as `llm_use(parameters)`, and returns an `LlmUse`. It is for what
            `llm_calls` cannot say, and a method that has it also sets `waits`.
        llm_calls: The most prompts that one run gives to `context.ask`, or a function from the number of variables to
            that. It gives the method an LLM and sets `waits`, and `plan` estimates the cost from it.

    Raises:
        InputError: If the parameter class has a function that belongs in `tags` or `llm_use`, or if `llm_calls` is
            neither a positive number nor a function.

    Example:
        >>> def no_edges(dataset, prior, parameters, context):
        ...     return causal_tasks.Result(causal_tasks.Graph(dataset.names))
        >>> EMPTY = causal_tasks.Method(no_edges)
    """

    run: Callable[[Dataset, Any, Any, Context], Result]
    parameters: type[MethodParameters] = MethodParameters
    prior: Literal["none", "optional", "required"] = "none"
    version: int = 1
    oracle: bool = False
    warm_up: Callable[[], None] | None = None
    takes_images: bool = False
    waits: bool = False
    handles: tuple[InputFeature, ...] = ()
    role: Role = "competitor"
    baseline: str = ""
    takes_expert: bool = False
    tags: Callable[[Any, Dataset], Tags] | None = None
    llm_use: Callable[[Any], LlmUse] | None = None
    llm_calls: int | Callable[[int], int] | None = None

    def __post_init__(self) -> None:
        if self.llm_calls is not None:
            is_count = type(self.llm_calls) is int and self.llm_calls > 0
            if not is_count and not callable(self.llm_calls):
                raise InputError(
                    "`llm_calls` must be a whole number from 1 up, or a function of the number of variables, "
                    f"got {self.llm_calls!r}."
                )
            object.__setattr__(self, "waits", True)
        for name, replacement in _DECLARED_ON_THE_METHOD.items():
            if callable(getattr(self.parameters, name, None)):
                raise InputError(
                    f"{self.parameters.__name__}.{name}() is never called, because a method declares that in its "
                    f"`tags` or its `llm_use`. Return `causal_tasks.{replacement}` from there."
                )

    @property
    def reads_data(self) -> bool:
        """This says whether the values in the table can change the method's graph."""
        return not self.oracle and self.role not in ("control", "prior_alone")

    @property
    def takes_prompt(self) -> bool:
        """This says whether the key `prompt` names a file of templates for the method's LLM calls."""
        return self.llm_use is not None and "prompt" not in self.parameters.model_fields

    def get_tags(self, parameters: MethodParameters, dataset: Dataset) -> Tags:
        """Return the tags of a run with these parameters on these data."""
        return self.tags(parameters, dataset) if self.tags else Tags()

    def get_llm_use(self, parameters: MethodParameters) -> LlmUse:
        """Return what a run with these parameters asks of an LLM or an expert."""
        llm_use = self.llm_use(parameters) if self.llm_use else LlmUse()
        return llm_use if self.llm_calls is None else replace(llm_use, max_calls=self._count_llm_calls)

    def _count_llm_calls(self, variables: int) -> int:
        """Return the declared number of calls. It is at least 1, since a method with none would get no LLM."""
        calls = self.llm_calls(variables) if callable(self.llm_calls) else self.llm_calls
        return max(math.ceil(calls or 0), 1)
