"""This module defines the tags by which a method tells the rest of the system what it is.

No code outside a method knows that method's name. Planning, scheduling and reports read these tags instead.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# `bootstrap` draws rows with replacement (`rows`), or half of them without, where repeated rows would pass for
# dependence (`half`). It can also keep such a half in the table's order, or draw runs of consecutive rows (`blocks`).
Resampling = Literal["rows", "half", "ordered half", "blocks"]

# A method can take into account the table's keys, hard constraints, a cycle among required edges, and columns that
# duplicate others or are linear in them.
Handled = Literal["time", "group", "intervened", "missing", "constraints", "cycles", "determined"]


@dataclass(frozen=True)
class Tags:
    """These are the facts about a run that depend on the method's parameters. The defaults are the safe answers.

    Args:
        shared_work: Trials on one data set that have the same label here run on one worker, where they can reuse
            each other's `context.shared` values.
        is_parallel: This says whether the method gives work to `context.services.workers`.
        resampling: This says how `bootstrap` draws rows: `rows`, `half`, `ordered half` or `blocks`.
        versions: These are the versions of the parts that this run uses, by name. They join `Method.version` in a
            trial's key, so that a change to one part reruns only the trials that use it.
        warm_up: This function loads what the run needs. It is called before the run is timed.
        keeps_prior_from: The method keeps every edge that its prior states with at least this probability, whatever
            the data say. Reports do not count such edges as findings.

    Example:
        >>> def tag(parameters, dataset):
        ...     return causal_tasks.Tags(resampling="half")
        >>> tag(None, None).is_parallel
        False
    """

    shared_work: str = ""
    is_parallel: bool = False
    resampling: Resampling = "rows"
    versions: Mapping[str, int | str] = field(default_factory=dict)
    warm_up: Callable[[], object] | None = None
    keeps_prior_from: float | None = None


def _count_no_calls(variables: int) -> int:
    return 0


@dataclass(frozen=True)
class LlmUse:
    """This says what a method asks of an LLM or an expert while it runs. By default it asks nothing.

    Args:
        max_calls: This function takes the number of variables, and returns the most calls that the method makes
            through `context.services.llm()`. Second attempts are not counted.
        prompts: These are the names of the templates of those calls, which a `prompt` file may replace.
        expert: This is the key of the prior or the LLM that answers the method's questions.
        own_prior: If the method is given no prior, it asks its LLM for one with these keys of an `llm` prior.

    Example:
        >>> causal_tasks.LlmUse(max_calls=lambda variables: 2 * variables).max_calls(5)
        10
    """

    max_calls: Callable[[int], int] = field(default_factory=lambda: _count_no_calls)
    prompts: tuple[str, ...] = ()
    expert: str | None = None
    own_prior: Mapping[str, Any] | None = None
