"""This package decides what to run. It holds specs, plans, the ledger, the runner and the command line."""

from importlib import import_module
from typing import Any

_HOMES = {
    "load_results": "storage.results",
    "run_sweep": "execution.runner",
    "tabulate": "tabulation",
    "tune": "tuning.study",
}
__all__ = ["load_results", "run_sweep", "tabulate", "tune"]


def __getattr__(name: str) -> Any:
    """Import a public function when it is first needed, so that `--help` does not wait for pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES[name]}")
    return getattr(module, name)
