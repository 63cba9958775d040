"""An `Effect` is the result of `effect`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causal_tasks.errors import count_shown, quote_names

_MAX_SHOWN_CANDIDATES = 5
_TITLES = {"difference": "Effect", "ratio": "Ratio", "odds_ratio": "Odds ratio"}
CONTRAST_COLUMNS = ["subgroup", "level", "estimate", "low", "high", "standard_error", "rows", "reason"]


@dataclass(frozen=True)
class Effect:
    """An `Effect` is the mean change in the outcome if every row had one unit more of the cause, or another level.

    Printing it gives a summary.

    Args:
        estimate: The estimated effect. It is None if the graph or the rows do not give one, and for a cause of more
            than two levels. If several adjustments are possible, it is the mean of their estimates, or under discovery
            their median, and the interval is what counts.
        low: The lower end of the interval, which covers all possible adjustments.
        high: The upper end of the interval.
        adjustment: The variables that were adjusted for. Of several possible sets, this is the one with most weight.
        reason: The reason for that adjustment, or the reason why there is no estimate.
        candidates: A row for each possible `adjustment`, with its `weight`, `estimate`, `low` and `high`.
        robustness: The share of the residual variance of both variables that a hidden common cause would have to
            explain to erase the estimate. It is None if the interval includes the absence of an effect.
        rows: The number of rows that were used.
        level: The confidence level of the interval.
        notes: Further remarks on the table, the graph and the estimate.
        standard_error: The standard error of the estimate, or of its logarithm if it is a ratio. With several
            adjustments it includes the differences between them.
        scale: The scale of the estimate: `difference`, `ratio` or `odds_ratio`.
        contrasts: A row for each `subgroup` of `by` and each `level` of a cause that has more than two, with its
            `estimate`, `low`, `high`, `standard_error`, `rows` and `reason`. It is empty if there are none.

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
        return "\n".join(self._format_lines())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _format_lines(self) -> Iterator[str]:
        if self.estimate is not None:
            yield (
                f"{_TITLES[self.scale]} {self.estimate:.4g} per unit, {100 * self.level:g}% interval "
                f"{self.low:.4g} to {self.high:.4g}, from {self.rows:,} rows."
            )
        yield self.reason
        yield from self._format_candidates()
        yield from self._format_contrasts()
        if self.robustness is not None:
            yield (
                f"To erase it, a hidden common cause would have to explain {self.robustness:.0%} "
                "of the variance that is left in both variables."
            )
        yield from self.notes

    def _format_candidates(self) -> Iterator[str]:
        if len(self.candidates) < 2:
            return
        shown = count_shown(len(self.candidates), _MAX_SHOWN_CANDIDATES)
        for row in self.candidates.head(shown).itertuples():
            description = "no effect"
            if row.adjustment is not None:
                description = f"given {quote_names(row.adjustment) or 'nothing'}"
            yield f"  {row.weight:4.0%}  {row.estimate:.4g} ({row.low:.4g} to {row.high:.4g}), {description}"
        if len(self.candidates) > shown:
            yield f"  and {len(self.candidates) - shown} more."

    def _format_contrasts(self) -> Iterator[str]:
        if len(self.contrasts):
            yield f"{_TITLES[self.scale]}s, with {100 * self.level:g}% intervals:"
        for row in self.contrasts.itertuples():
            parts = []
            if row.level is not None:
                parts.append(f"level {row.level!r}")
            if row.subgroup is not None:
                parts.append(f"subgroup {row.subgroup!r}")
            label = " in ".join(parts)
            if pd.isna(row.estimate):
                yield f"  {label}: no number. {row.reason}"
            else:
                yield f"  {label}: {row.estimate:.4g} ({row.low:.4g} to {row.high:.4g}), {row.rows:,} rows"
