"""This module lets runs that differ only in a final cut, such as a threshold on weights, share the fit before it."""

import hashlib
from collections.abc import Callable
from typing import ClassVar, TypeVar

from causal_tasks.discovery.context import Context
from causal_tasks.discovery.method import MethodParameters
from causal_tasks.discovery.tags import Resampling, Tags
from causal_tasks.priors.constraints import Constraints

T = TypeVar("T")


class SharedFitParameters(MethodParameters):
    """These are the parameters of a method that makes an expensive fit, and then cuts it to a graph.

    Attributes:
        cut_parameter: The name of the one parameter that the fit does not read.
    """

    cut_parameter: ClassVar[str]

    @property
    def _fit_label(self) -> str:
        settings = f"{type(self).__name__} {self.model_dump_json(exclude={self.cut_parameter})}"
        return hashlib.sha256(settings.encode()).hexdigest()

    def make_tags(self, resampling: Resampling = "rows") -> Tags:
        """Return tags that send the trials with the same fit to one worker. Those that resample share nothing."""
        return Tags(
            shared_work="" if self.bootstrap else "fit",
            shared_variant=self._fit_label,
            shares_across_seeds=not self.is_random(),
            resampling=resampling,
        )

    def share_fit(self, context: Context, fit: Callable[[], T], constraints: Constraints | None = None) -> T:
        """Return the value of `fit()`, and call it only if no run on these data has made the same fit.

        A run that reuses a fit also reports that fit's steps, so that its result is the same as if it had run alone.

        Args:
            context: The context of the run.
            fit: The function that makes the fit. Its value must not be changed afterwards.
            constraints: The constraints that the fit obeys, if it takes any.
        """
        earlier_steps = len(context.steps)

        def fit_with_steps() -> tuple[T, list[dict[str, float]]]:
            value = fit()
            return value, context.steps[earlier_steps:]

        seed = context.seed if self.is_random() else None
        constraints_label = constraints.compute_label() if constraints else ""
        value, steps = context.shared(f"fit {self._fit_label} {constraints_label} {seed}", fit_with_steps)
        context.steps[earlier_steps:] = [dict(step) for step in steps]
        return value
