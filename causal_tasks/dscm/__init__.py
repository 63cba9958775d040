"""This package fits deep structural causal models. It needs NumPy, pandas and torch, and Pyro for gaps."""

from importlib import import_module
from typing import Any

_HOMES = {
    "BeyondData": "dscm.extrapolation",
    "Diverged": "dscm.fitting",
    "Model": "dscm.model",
    "Verdict": "dscm.verdict.results",
    "fit": "dscm.local",
    "load": "dscm.model",
    "with_images": "data.images",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that planning a fit and waiting for one do not load torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"causal_tasks.{_HOMES[name]}"), name)
