"""The registry lists the benchmarks in the order of the page of results."""

import argparse
import inspect
from dataclasses import dataclass
from importlib import import_module, metadata
from types import ModuleType

from benchmarks.tables import Table

_NAMES_BY_PACKAGE = {
    "speed": ["peer_speed", "kci_speed", "kci_memory", "fisher_z_speed", "anm_speed", "neural_parity", "shared_work"],
    "baselines": ["andrey_parity", "continuous_parity", "leaderboard"],
    "scale": [
        "calibrated_scale",
        "calibrated_large_table",
        "rcot_scale",
        "one_run_scaling",
        "core_scaling",
        "threshold_sweep",
        "many_trials",
        "busy_workers",
        "llm_pool",
    ],
    "tracking": ["mirror_speed", "tracked_sweep"],
    "planning": ["forecast_accuracy"],
    "sharding": ["shard_balance"],
    "racing": ["race_savings"],
    "accuracy": [
        "calibrated_real",
        "calibrated_networks",
        "calibrated_robustness",
        "calibrated_accuracy",
        "active_questions",
        "designs",
        "series_accuracy",
        "series_real",
        "unrelated_series",
    ],
    "effects": ["effect_worlds", "trial_effects", "checks_and_effects", "check_speed"],
    "deep_scms": [
        "dscm_speed",
        "dscm_counterfactuals",
        "dscm_support",
        "dscm_images",
        "effect_coverage",
    ],
    "agents": ["cma_speed", "cma_accuracy", "agent_questions", "agent_controls"],
    "gpu": ["gpu_training", "gpu_kci"],
    "tuning": ["tuning_gain", "tuning_cost", "tuning_objectives"],
    "papers": ["paper_tables"],
}
MODULE_PATHS = {name: f"benchmarks.{package}.{name}" for package, names in _NAMES_BY_PACKAGE.items() for name in names}


@dataclass(frozen=True)
class Benchmark:
    """A `Benchmark` wraps a module that measures one thing.

    The module's docstring goes on the page, so it explains the method and how to read the tables, in Markdown. The
    module defines these names:

    - `TITLE` is the heading of its section.
    - `run(**options)` returns or yields its `Table`s.
    - `add_options(parser)`, if present, declares the options. Their defaults make the full run.
    - `PEERS`, if present, names the distributions that it compares with. The module imports them only inside
      functions, because they may not be installed.
    - `NEEDS_GPU`, if present and true, says that it cannot run without a GPU.
    """

    name: str
    module: ModuleType

    @property
    def title(self) -> str:
        """The title heads the benchmark's section."""
        return self.module.TITLE

    @property
    def description(self) -> str:
        """The description explains the method and how to read the tables."""
        return inspect.getdoc(self.module) or ""

    @property
    def peers(self) -> tuple[str, ...]:
        """The peers are the distributions that the benchmark compares with."""
        return getattr(self.module, "PEERS", ())

    def find_missing_peers(self) -> list[str]:
        """Return the peers that are not installed."""
        return [peer for peer in self.peers if not any(metadata.distributions(name=peer))]

    def lacks_gpu(self) -> bool:
        """Return whether the benchmark needs a GPU, and torch sees none."""
        return getattr(self.module, "NEEDS_GPU", False) and not import_module("torch").cuda.is_available()

    def parse_options(self, arguments: list[str]) -> dict[str, object]:
        """Return the value of each of the benchmark's options, given these command-line arguments."""
        parser = argparse.ArgumentParser(
            prog=f"python -m benchmarks {self.name}",
            description=self.description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if hasattr(self.module, "add_options"):
            self.module.add_options(parser)
        return vars(parser.parse_args(arguments))

    def run(self, options: dict[str, object]) -> list[Table]:
        """Run the benchmark, and return its tables."""
        return list(self.module.run(**options))


def load_benchmark(name: str) -> Benchmark:
    """Import the benchmark of that name."""
    return Benchmark(name, import_module(MODULE_PATHS[name]))
