"""This module defines the tags by which a method tells the rest of the system what it is.

No code outside a method knows that method's name. Planning, scheduling and reports read these tags instead.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# `bootstrap` can draw the rows of a resample in four ways:
# - `rows` draws as many as the table has, with replacement.
# - `half` draws half of them without replacement, for tests to which repeated rows would look like dependence.
# - `ordered half` keeps such a half in the table's order.
# - `blocks` draws runs of consecutive rows, for a time series.
Resampling = Literal["rows", "half", "ordered half", "blocks"]

# A method can take into account the table's keys, hard constraints, a cycle among required edges, and columns that
# duplicate others or are linear in them.
InputFeature = Literal["time", "group", "intervened", "missing", "constraints", "cycles", "determined"]


@dataclass(frozen=True)
class Tags:
    """These are the facts about a run that depend on the method's parameters. The defaults are the safe answers.

    Args:
        shared_work: A label for the work that trials can share. Trials on one data set that have the same label run
            on one worker, where they can reuse each other's `context.shared` values.
        is_parallel: Whether the method gives work to `context.services.workers`.
        resampling: The way in which `bootstrap` draws rows: with replacement (`rows`), half of them without
            replacement (`half`), such a half in the table's order (`ordered half`), or in consecutive runs (`blocks`).
        versions: The versions of the parts that this run uses, by name. They join `Method.version` in a trial's key,
            so that a change to one part reruns only the trials that use it.
        warm_up: A function that loads what the run needs. It is called before the run is timed.
        keeps_prior_from: The probability from which the method keeps an edge of its prior, whatever the data say.
            Reports do not count such edges as findings.
        shared_variant: A label without spaces for the settings on which the shared work depends. Trials share a worker
            only if this is the same too.
        shares_across_seeds: Whether trials with different seeds can share work. If not, they need not share a worker.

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
    shared_variant: str = ""
    shares_across_seeds: bool = True


def _count_no_calls(variables: int) -> int:
    return 0


@dataclass(frozen=True)
class LlmUse:
    """An `LlmUse` says what a method asks of an LLM or an expert while it runs. By default it asks nothing.

    Args:
        max_calls: A function that takes the number of variables, and returns the most calls that the method makes
            through `context.services.llm()`. Second attempts are not counted.
        prompts: The names of the templates of those calls, which a `prompt` file may replace.
        expert: The key of the prior or the LLM that answers the method's questions.
        own_prior: The settings of an `llm` prior, such as its `strategy`. If the method is given no prior, its LLM is
            asked for one with these settings.

    Example:
        >>> causal_tasks.LlmUse(max_calls=lambda variables: 2 * variables).max_calls(5)
        10
    """

    max_calls: Callable[[int], int] = field(default_factory=lambda: _count_no_calls)
    prompts: tuple[str, ...] = ()
    expert: str | None = None
    own_prior: Mapping[str, Any] | None = None
