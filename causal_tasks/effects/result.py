"""The answer of `effect`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causal_tasks.errors import quote_names

_SHOWN = 5
_TITLES = {"difference": "Effect", "ratio": "Ratio", "odds_ratio": "Odds ratio"}
CONTRAST_COLUMNS = ["subgroup", "level", "estimate", "low", "high", "standard_error", "rows", "reason"]


@dataclass(frozen=True)
class Effect:
    """The mean change in the outcome if every row had one unit more of the cause, or another level of it.

    Printing it gives a summary.

    Args:
        estimate: None if the graph or the rows do not give one, and for a cause of several levels. If several
            adjustments are possible it is their mean, or under discovery their median, and the interval is what counts.
        low: The interval's lower end, over all of them.
        high: Its upper end.
        adjustment: The variables adjusted for: of several sets, the one with most weight.
        reason: Why those, or why there is no number.
        candidates: Each possible `adjustment`, with its `weight`, `estimate`, `low` and `high`.
        robustness: The share of the variance left in both variables that a hidden common cause would need to
            explain, to erase the estimate. It is None if the interval allows no effect.
        rows: How many were used.
        level: Of the interval.
        notes: What else to know.
        standard_error: Of the estimate, or of its logarithm if it is a ratio. Over several adjustments it includes
            their differences.
        scale: `difference`, `ratio` or `odds_ratio`.
        contrasts: A row for each `subgroup` of `by`, and each `level` of a cause that has several, with its `estimate`,
            `low`, `high`, `standard_error`, `rows` and `reason`. It is empty if there are none.

    Example:
        >>> causal_tasks.effect(frame, "x", "y", [("x", "y", "<->")]).estimate is None
        True
    """

    estimate: float | None
    low: float | None
    high: float | None
    adjustment: tuple[str, ...] | None
    reason: str
    candidates: pd.DataFrame = field(repr=False, compare=False)
    robustness: float | None = None
    rows: int = 0
    level: float = 0.95
    notes: Sequence[str] = ()
    standard_error: float | None = None
    scale: str = "difference"
    contrasts: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=CONTRAST_COLUMNS), repr=False, compare=False
    )

    def __str__(self) -> str:
        return "\n".join(self._list_lines())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _list_lines(self) -> Iterator[str]:
        if self.estimate is not None:
            yield (
                f"{_TITLES[self.scale]} {self.estimate:.4g} per unit, {100 * self.level:g}% interval "
                f"{self.low:.4g} to {self.high:.4g}, from {self.rows:,} rows."
            )
        yield self.reason
        for row in self.candidates.head(_SHOWN).itertuples() if len(self.candidates) > 1 else ():
            adjusted = "no effect" if row.adjustment is None else f"given {quote_names(row.adjustment) or 'nothing'}"
            yield f"  {row.weight:4.0%}  {row.estimate:.4g} ({row.low:.4g} to {row.high:.4g}), {adjusted}"
        if len(self.candidates) > _SHOWN:
            yield f"  and {len(self.candidates) - _SHOWN} more."
        yield from self._list_contrasts()
        if self.robustness is not None:
            yield (
                f"To erase it, a hidden common cause would have to explain {self.robustness:.0%} "
                f"of the variance that is left in both variables."
            )
        yield from self.notes

    def _list_contrasts(self) -> Iterator[str]:
        if len(self.contrasts):
            yield f"{_TITLES[self.scale]}s, with {100 * self.level:g}% intervals:"
        for row in self.contrasts.itertuples():
            parts = [] if row.level is None else [f"level {row.level!r}"]
            if row.subgroup is not None:
                parts.append(f"subgroup {row.subgroup!r}")
            if pd.isna(row.estimate):
                yield f"  {' in '.join(parts)}: no number. {row.reason}"
            else:
                yield f"  {' in '.join(parts)}: {row.estimate:.4g} ({row.low:.4g} to {row.high:.4g}), {row.rows:,} rows"
