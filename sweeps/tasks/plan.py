"""This module turns a spec into its trials, with every check that can be made before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError
from causal_tasks.io.text import use_encoding
from causal_tasks.io.yaml_files import locate
from causal_tasks.llm.settings import Llm
from causal_tasks.plug_ins.loading import collect_sources
from causal_tasks.plug_ins.sources import Sources
from sweeps.spec.data.datasets import read_data_sources
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Settings, Spec
from sweeps.spec.grid import check_size, count_section_cells
from sweeps.spec.llms import read_llms
from sweeps.tasks.discovery.method_grid import protect_only
from sweeps.tasks.discovery.planner import Planner
from sweeps.tasks.omissions import SkippedPair
from sweeps.tasks.registry import TRIAL_KINDS
from sweeps.tasks.trial import Trial


@dataclass(frozen=True)
class Plan:
    """A `Plan` holds the trials of a sweep, and all that they need in order to run.

    Attributes:
        name: The name of the sweep.
        spec: The spec that was planned.
        trials: The trials, in the order of the results.
        tables: The real data, by content hash.
        llms: The LLMs and embedders, by name.
        code: The source code of the plug-ins, as the trials' keys hash it.
        skipped: The pairs of a method and a data set that it cannot take, which have no trials.
    """

    name: str
    spec: Spec
    trials: Sequence[Trial]
    tables: Mapping[str, Dataset]
    llms: Mapping[str, Llm]
    code: Sources
    skipped: Sequence[SkippedPair] = ()

    def list_plug_ins(self) -> set[str]:
        """Return the names of all the plan's methods, and of the user's own mechanisms and metrics."""
        methods = {trial.method for trial in self.trials}
        mechanisms = {trial.data.simulation.mechanism for trial in self.trials if trial.data.simulation}
        user_functions = {name for name in (*mechanisms, *self.spec.settings.metrics) if ":" in name}
        return methods | user_functions


def make_plan(spec: Spec) -> Plan:
    """Return a spec's trials, having read and checked all its files.

    Raises:
        InputError: For the first fault in the spec or its files.
    """
    with use_encoding(spec.settings.encoding):
        _check_grid_size(spec.settings)
        sources = read_data_sources(spec, spec.settings.datasets)
        llms = read_llms(spec)
        replicate_counts = [len(source.replicates) for source in sources if source.replicates]
        if replicate_counts and "seeds" not in spec.document:
            spec = spec.with_settings(seeds=tuple(range(max(replicate_counts))))

        planner = Planner(spec, sources, llms)
        trials = [trial for plan_trials in TRIAL_KINDS.values() for trial in plan_trials(planner)]
        check_size(len(trials))
        kept, skipped = planner.omissions.select_trials(trials)
        if not kept and spec.settings.exclude:
            raise InputError(f"{locate(spec.document, 'exclude')}The spec gives no trials: `exclude` leaves out all.")
        if not kept:
            raise InputError("The spec gives no trials: `only` keeps every method or its prior from every data set.")
        return Plan(spec.settings.name, spec, kept, collect_tables(sources), planner.llms, collect_sources(), skipped)


def collect_tables(sources: Sequence[DataSource]) -> dict[str, Dataset]:
    """Return the real tables of these sources and of their replicates, by content hash."""
    tables = {}
    for source in sources:
        for replicate in source.replicates or [source]:
            if replicate.table is not None:
                tables[str(replicate.recipe.table)] = replicate.table
    return tables


def _check_grid_size(settings: Settings) -> None:
    """Refuse an absurd grid at once, before anything is expanded or read."""
    cells = count_section_cells(settings.datasets) * count_section_cells(protect_only(settings.methods))
    has_tables = any(
        isinstance(entry, Mapping) and ("table" in entry or "tables" in entry) for entry in settings.datasets
    )
    # A method may run only once on a real table, however many seeds there are.
    check_size(cells if has_tables else cells * len(settings.seeds))
