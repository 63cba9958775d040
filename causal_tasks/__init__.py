"""This package holds the science of causal-sweeps as plain functions and values, usable without Ray or MLflow."""

from importlib import import_module
from typing import Any

# This maps each public name to the module that defines it.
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
    "elicit": "priors.elicitation.local",
    "score": "evaluation.metrics",
}
_SUBPACKAGES = ("dscm", "independence")
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that NumPy, pandas and SciPy load only when they are needed."""
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES[name]}")
    return getattr(module, name)
