"""How a report writes figures and the names of metrics."""

import math
from collections.abc import Iterable
from typing import Any

from dashboards.statistics.differences import Difference
from dashboards.statistics.summary import Estimate

ABSENT = "–"
_NAMES_SHOWN = 6


def interval(found: Estimate | None, form: str = ".2f") -> str:
    if found is None:
        return ABSENT
    mean = f"{found.mean:{form}}".replace("-", "−", found.mean < 0)
    return mean if found.half_width is None else f"{mean} ± {found.half_width:{form.lstrip('+')}}"


def three_figures(found: Estimate | None) -> str:
    """For amounts of any size. The mean and its interval get the same decimals."""
    size = max(abs(found.mean), found.half_width or 0) if found else 0
    if 0 < size < 1e-4:
        return interval(found, ".2e")
    return interval(found, f".{max(2 - math.floor(math.log10(size)), 0) if size else 0}f")


def p_value(p: float | None) -> str:
    return ABSENT if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def difference_cells(found: Difference | None) -> list[str]:
    return [
        interval(found, "+.3f"),
        str(found.count) if found else ABSENT,
        p_value(found.adjusted_p if found else None),
    ]


def fields(name: str, found: Estimate | None) -> dict[str, Any]:
    """As columns of a CSV file."""
    if found is None:
        return {}
    columns: dict[str, Any] = {name: found.mean, f"{name}_trials": found.count}
    if found.half_width is not None:
        columns |= dict(zip((f"{name}_low", f"{name}_high"), found.ends(name), strict=True))
    return columns | (
        {f"{name}_p": found.p, f"{name}_holm_p": found.adjusted_p} if isinstance(found, Difference) else {}
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str]) -> str:
    every = list(dict.fromkeys(names))
    more = f" and {len(every) - _NAMES_SHOWN} more" if len(every) > _NAMES_SHOWN else ""
    return "; ".join(every[:_NAMES_SHOWN]) + more
