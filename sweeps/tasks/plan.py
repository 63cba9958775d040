"""From a spec to its trials, with every check that can be made before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from causal_tasks.data.dataset import Dataset
from causal_tasks.errors import InputError
from causal_tasks.io.text import use_encoding
from causal_tasks.llm.settings import Llm
from causal_tasks.plug_ins.loading import collect_sources
from causal_tasks.plug_ins.sources import Sources
from sweeps.spec.data.datasets import data_sources
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec
from sweeps.spec.grid import check_size, section_size
from sweeps.spec.llms import configured_llms
from sweeps.tasks.discovery_plan import Planner
from sweeps.tasks.registry import KINDS
from sweeps.tasks.trial import Trial


@dataclass(frozen=True)
class Plan:
    """`tables` holds the real data by content hash, and `code` the plug-ins' sources that the trials' keys hash."""

    name: str
    spec: Spec
    trials: Sequence[Trial]
    tables: Mapping[str, Dataset]
    llms: Mapping[str, Llm]
    code: Sources

    def plug_ins(self) -> set[str]:
        """Its methods, and the user's own simulators and metrics."""
        mechanisms = {trial.data.simulation.mechanism for trial in self.trials if trial.data.simulation}
        own = (name for name in (*mechanisms, *self.spec.settings.metrics) if ":" in name)
        return {*(trial.method for trial in self.trials), *own}


def make_plan(spec: Spec) -> Plan:
    """Return a spec's trials, having read and checked all its files. Raises `InputError` for the first fault."""
    with use_encoding(spec.settings.encoding):
        return _make_plan(spec)


def _make_plan(spec: Spec) -> Plan:
    settings, seeds = spec.settings, spec.settings.seeds
    # Counted before anything is expanded or read, so that an absurd grid is refused at once.
    has_tables = any(
        isinstance(entry, Mapping) and not {"table", "tables"}.isdisjoint(entry) for entry in settings.datasets
    )
    check_size(section_size(settings.datasets) * section_size(settings.methods) * (1 if has_tables else len(seeds)))
    sources, llms = data_sources(spec, settings.datasets), configured_llms(spec)
    if "seeds" not in spec.document and (counts := [len(source.replicates) for source in sources if source.replicates]):
        spec = spec.with_settings(seeds=tuple(range(max(counts))))
    planner = Planner(spec, sources, llms)
    trials = [trial for plan_kind in KINDS.values() for trial in plan_kind(planner)]
    check_size(len(trials))
    if not trials:
        raise InputError("The spec gives no trials: `only` keeps every prior from every data set.")
    return Plan(settings.name, spec, trials, tables_of(sources), planner.llms, collect_sources())


def tables_of(sources: Sequence[DataSource]) -> dict[str, Dataset]:
    parts = (part for source in sources for part in source.replicates or [source])
    return {str(part.recipe.table): part.table for part in parts if part.table is not None}
