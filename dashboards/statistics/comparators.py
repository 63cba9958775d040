"""What a configuration is compared with."""

from collections.abc import Sequence

from causal_tasks.records import METHOD_LABEL_COLUMN
from dashboards.statistics.differences import Difference, paired
from dashboards.statistics.sweep_view import Cell, Sweep, alone_by_seed


def difference(first: Cell, second: Cell, metric: str = "") -> Difference | None:
    own, other = (cell.by_seed(metric or first.measure) for cell in (first, second))
    if first.is_seed_free and own:
        own = dict.fromkeys(other, *own.values())
    elif second.is_seed_free and other:
        other = dict.fromkeys(own, *other.values())
    return paired(own, other)


def data_only(hybrid: Cell, rivals: Sequence[Cell]) -> Cell | None:
    """Its own method among those without a prior. Another method would say nothing of what the prior adds."""
    settings, method = hybrid.configuration, hybrid.baseline

    def differing(cell: Cell) -> list[str]:
        own = cell.configuration.items()
        return [
            name
            for name, value in own
            if name.startswith("method.") and name != METHOD_LABEL_COLUMN and value != settings.get(name)
        ]

    own = [cell for cell in rivals if cell.method == method and "method.test" not in differing(cell)]
    return min(own, key=lambda cell: len(differing(cell)), default=None)


def over_prior(sweep: Sweep, cell: Cell, metric: str = "") -> Difference | None:
    metric = metric or sweep.metric
    return paired(cell.by_seed(metric), alone_by_seed(cell, sweep.by_data[cell.data], metric))
