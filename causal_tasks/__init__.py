"""The science of causal-sweeps: plain functions and values, usable without Ray or MLflow."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Check": "effects.checks.checking",
    "Effect": "effects.result",
    "check": "effects.checks.checking",
    "effect": "effects.estimation",
    "read_graph": "graphs.conversion",
    "read_table": "data.loading.user_table",
    "load_table": "evaluation.catalogue_tables",
    "simulate": "data.simulation.standalone",
    "Dataset": "data.dataset",
    "Graph": "graphs.graph",
    "InputError": "errors",
    "LlmUse": "discovery.tags",
    "Tags": "discovery.tags",
    "Method": "discovery.method",
    "MethodParameters": "discovery.method",
    "Prior": "priors.prior",
    "Result": "discovery.results.result",
    "discover": "methods.discover",
    "elicit": "priors.elicitation.eliciting",
    "score": "evaluation.metrics",
}
__all__ = [*_HOMES, "dscm", "independence"]


def __getattr__(name: str) -> Any:
    """Load NumPy, pandas and SciPy when first needed."""
    if name in ("dscm", "independence"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
