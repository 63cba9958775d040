"""This module lists the kinds of trial. A new kind needs a `Trial` subclass, a planning function and a line here."""

from collections.abc import Callable, Sequence

from sweeps.tasks.discovery.planner import Planner, plan_discovery_trials
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.fit.planning import plan_fit_trials
from sweeps.tasks.fit.trial import FitTrial
from sweeps.tasks.memorisation import MemorisationTrial, plan_memorisation_trials
from sweeps.tasks.trial import Trial

# A plan lists the trials of each kind in this order.
TRIAL_KINDS: dict[type[Trial], Callable[[Planner], Sequence[Trial]]] = {
    DiscoveryTrial: plan_discovery_trials,
    MemorisationTrial: plan_memorisation_trials,
    FitTrial: plan_fit_trials,
}


def find_trial_class(kind: str) -> type[Trial]:
    """Return the class of the trials that are stored with that `kind`."""
    return next(trial_class for trial_class in TRIAL_KINDS if trial_class.kind == kind)
