"""This module crosses the methods of a spec with its data sets and seeds, which gives the discovery trials."""

from collections import Counter
from collections.abc import Mapping, Sequence

from causal_tasks.llm.settings import Llm
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec
from sweeps.spec.grid import check_size
from sweeps.spec.labels import make_distinct_key
from sweeps.tasks.discovery.configurations import ConfigurationBuilder
from sweeps.tasks.discovery.method_grid import MethodCell, MethodGrid
from sweeps.tasks.discovery.trial import DiscoveryTrial
from sweeps.tasks.omissions import Omissions, Refusal


class Planner:
    """A `Planner` holds what has been read from a spec, and plans discovery trials from it.

    Attributes:
        spec: The spec.
        sources: All the data sets that trials may be planned on.
        chat_llms: The spec's LLMs, by name.
        methods: The grid that turns entries of `methods` into cells.
        omissions: The record of the spec's cells that cannot be planned.
    """

    def __init__(self, spec: Spec, sources: Sequence[DataSource], llms: Mapping[str, Llm]) -> None:
        self.spec = spec
        self.sources = sources
        self.chat_llms = llms
        self.methods = MethodGrid(spec, sources, llms)
        self.omissions = Omissions(spec)
        self._builder = ConfigurationBuilder(spec, llms)

    @property
    def llms(self) -> Mapping[str, Llm]:
        """This mapping holds the spec's LLMs, and gains each embedder that a planned trial needs."""
        return self._builder.llms

    def describe_refusal(self, source: DataSource, cell: MethodCell) -> Refusal:
        """Return the columns of a cell on a source, and why its method cannot take the source if that is so."""
        return self._builder.describe_refusal(source, cell)

    def plan_trials(
        self,
        cells: Sequence[MethodCell],
        sources: Sequence[DataSource],
        seeds: Sequence[int],
        *,
        every_seed: bool = False,
        omissions: Omissions | None = None,
    ) -> list[DiscoveryTrial]:
        """Return the trials of these cells, ordered by data source, then by seed, then by cell.

        Args:
            cells: The methods to run.
            sources: The data sets to run them on.
            seeds: The seeds to run them under.
            every_seed: Whether to list a trial that no seed can change under every seed, each time with the same key.
                Otherwise it is listed only under the first, and all keys are distinct.
            omissions: The record of the cells that cannot be planned. Without it, such a cell raises `InputError`.
        """
        check_size(len(sources) * len(cells))
        configurations_by_source = [self._builder.list_configurations(source, cells, omissions) for source in sources]
        trial_count = 0
        for configurations in configurations_by_source:
            trial_count += sum(len(seeds) if configuration.is_random else 1 for configuration in configurations)
        check_size(trial_count)

        trials = []
        key_counts = Counter[str]()
        for source, configurations in zip(sources, configurations_by_source, strict=True):
            for position, seed in enumerate(seeds):
                data = source.make_recipe(seed)
                for configuration in configurations:
                    if position > 0 and not configuration.is_random and not every_seed:
                        continue
                    key = configuration.compute_trial_key(data, seed)
                    if not every_seed:
                        key = make_distinct_key(key, key_counts)
                    trials.append(configuration.make_trial(key, data, seed))
        return trials


def plan_discovery_trials(planner: Planner) -> list[DiscoveryTrial]:
    """Return the trials of all the spec's methods, on all its data sets and under all its seeds."""
    cells = planner.methods.list_cells()
    return planner.plan_trials(cells, planner.sources, planner.spec.settings.seeds, omissions=planner.omissions)
