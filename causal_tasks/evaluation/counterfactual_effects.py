"""This module measures how far counterfactual rows lie from the observed ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from causal_tasks.dscm.cells import encode_column
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.groups import compute_standard_error
from causal_tasks.dscm.model import Model
from causal_tasks.dscm.structure.variables import Variable
from causal_tasks.runtime.progress import track

_EFFECT_COLUMNS = ["node", "measure", "observed", "counterfactual", "effect", "effect_low", "effect_high"]
_TEST_COLUMNS = ["cohens_d", "welch_t", "welch_p"]
# A two-sided 95% interval ends at this quantile.
_UPPER_QUANTILE = 0.975
# The rows that have gaps share this many draws, within the limits for one row.
_TOTAL_DRAWS = 4000
_MIN_DRAWS = 10
_MAX_DRAWS = 500


class Counterfactuals:
    """`Counterfactuals` hold a table's rows under one intervention, and tabulate its mean effects.

    A row with gaps is completed many times from the model's posterior, and counts by its mean over those draws.

    Args:
        fit: The model.
        frame: The observed rows, whose columns are spelled as the model's nodes.
        do: Each set node's one value, or a function that changes its values.
        seed: The seed of the draws.
        extrapolate: Whether to answer however far from the data the intervention leads.

    Attributes:
        rows: The counterfactual rows, as `Model.counterfactual` gives them.
        incomplete_rows: The number of rows that have a gap.
        warnings: The model's warnings about the intervention.

    Raises:
        InputError: If the model refuses the rows or the intervention.
    """

    def __init__(
        self, fit: Fit, frame: pd.DataFrame, do: Mapping[str, Any], seed: int, extrapolate: bool = False
    ) -> None:
        self.warnings: list[str] = []
        self._description = fit.description
        self._model = _build_quiet_model(fit)
        self._do = do
        self._affected = fit.description.find_descendants(do)
        gaps = frame[list(self._model.variables)].isna()
        self._incomplete_nodes = set(gaps.columns[gaps.any()])
        is_incomplete = gaps.any(axis=1).to_numpy()
        self.incomplete_rows = int(is_incomplete.sum())
        self._completed, self._origins = _complete_rows(self._model, frame, is_incomplete, seed)
        self._is_drawn = is_incomplete[self._origins]
        self._weights = 1 / np.bincount(self._origins)[self._origins]
        # The intervention is judged on one copy of each row, or the incomplete rows would count many times.
        judging_model = Model(fit, warn=self.warnings.append)
        self._changed = judging_model.counterfactual(
            self._completed.iloc[: len(frame)], do, seed, extrapolate=extrapolate
        )
        if self.incomplete_rows:
            self._changed = self._model.counterfactual(self._completed, do, seed, extrapolate=True)
        self.rows = frame.copy()
        for name in self._affected.union(do):
            self.rows[name] = self._changed[name].iloc[: len(frame)].array

    def get_compared_rows(self) -> dict[str, pd.DataFrame]:
        """Return the observed and the counterfactual rows, with one draw in each gap, for a plot."""
        rows = len(self.rows)
        return {"observed": self._completed.iloc[:rows], "counterfactual": self._changed.iloc[:rows]}

    def list_uncertain_nodes(self) -> list[str]:
        """Return the nodes to refit for intervals: those that are affected, and those by which gaps are inferred.

        Images are left out, and the list is empty if nothing else is affected.
        """
        columns = {name for name, variable in self._model.variables.items() if not variable.shape}
        if columns.isdisjoint(self._affected):
            return []
        informing = [
            node.name
            for node in self._description.nodes
            if not self._incomplete_nodes.isdisjoint((node.name, *node.parents))
        ]
        return sorted(columns & self._affected.union(informing))

    def tabulate_effects(
        self, refits: Sequence[Fit] = (), variance_share: float = 1, groups: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Tabulate the mean effect on each node, or on each level of a node that has levels.

        Args:
            refits: Refits of the model. With two or more, the affected columns get a 95% interval, which covers the
                model's error and the rows' own spread.
            variance_share: The model's error variance, as a share of the refits' mean squared distance from the model.
            groups: The number of each row's group, if the rows have groups.

        Returns:
            A table with the effect, its interval, Cohen's d and Welch's test. The test takes the two sets of rows as
            independent samples, and the model as right. A figure that is undefined is missing.
        """
        refit_effects = self._compute_refit_effects(refits)
        table = []
        for name, variable in self._model.variables.items():
            counterfactual_measures = _compute_measures(variable, self._changed)
            for measure, before in _compute_measures(variable, self._completed).items():
                after = counterfactual_measures[measure]
                figures = _compare_means(before, after, self._weights, len(self.rows))
                if len(refits) > 1 and (name, measure) in refit_effects:
                    deviations = np.subtract(refit_effects[name, measure], figures["effect"])
                    model_error = np.sqrt(variance_share * np.mean(deviations**2))
                    model_margin = stats.t.ppf(_UPPER_QUANTILE, len(refits) - 1) * model_error
                    margin = np.hypot(model_margin, self._compute_margin_of_rows(after - before, groups))
                    figures |= {"effect_low": figures["effect"] - margin, "effect_high": figures["effect"] + margin}
                table.append({"node": name, "measure": measure, **figures})
        return pd.DataFrame(table, columns=[*_EFFECT_COLUMNS, *_TEST_COLUMNS])

    def _compute_refit_effects(self, refits: Sequence[Fit]) -> dict[tuple[str, str], list[float]]:
        """Return the mean effect under each refit, by affected node and measure."""
        effects: dict[tuple[str, str], list[float]] = {}
        drawn = self._completed[self._is_drawn]
        own_log_probs = self._model.log_likelihood(drawn) if refits and len(drawn) else None
        for seed, refit in enumerate(track("Computing the effects under each refit", refits)):
            model = _build_quiet_model(refit)
            weights = self._weights if own_log_probs is None else self._reweight(model, drawn, own_log_probs)
            changed = model.counterfactual(self._completed, self._do, seed, extrapolate=True)
            for name in self._affected.intersection(model.variables):
                before = _compute_measures(model.variables[name], self._completed)
                for measure, after in _compute_measures(model.variables[name], changed).items():
                    effect = np.average(after - before[measure], weights=weights)
                    effects.setdefault((name, measure), []).append(float(effect))
        return effects

    def _reweight(self, refit: Model, drawn: pd.DataFrame, own_log_probs: pd.DataFrame) -> np.ndarray:
        """Return the weights under which each row's draws stand for a refit's posterior, which is close to ours."""
        nodes = list(refit.variables)
        log_ratios = (refit.log_likelihood(drawn).to_numpy() - own_log_probs[nodes].to_numpy()).sum(axis=1)
        weights = self._weights.copy()
        weights[self._is_drawn] = special.softmax(log_ratios.reshape(-1, self.incomplete_rows), axis=0).ravel()
        return weights

    def _compute_margin_of_rows(self, changes: np.ndarray, groups: np.ndarray | None) -> float:
        """Return the part of an interval's half-width that the rows contribute, given the change in each draw."""
        row_means = np.bincount(self._origins, self._weights * changes)
        units = len(row_means) if groups is None else len(np.unique(groups))
        if units > 1:
            return float(stats.t.ppf(_UPPER_QUANTILE, units - 1) * compute_standard_error(row_means, groups))
        # A single row or group is asked about for itself. It has no sampling error, and only its gaps are uncertain.
        variance = self._weights @ (changes - row_means[self._origins]) ** 2
        return float(stats.norm.ppf(_UPPER_QUANTILE) * np.sqrt(variance) / len(row_means))


def _build_quiet_model(fit: Fit) -> Model:
    """Return a model that keeps its warnings to itself, for a question that has been judged once already."""
    return Model(fit, warn=lambda _: None)


def _complete_rows(
    model: Model, frame: pd.DataFrame, is_incomplete: np.ndarray, seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return every row completed once, followed by further draws, and the position in `frame` that each comes from."""
    incomplete = np.flatnonzero(is_incomplete)
    if not len(incomplete):
        return frame, np.arange(len(frame))
    draws = int(np.clip(_TOTAL_DRAWS // len(incomplete), _MIN_DRAWS, _MAX_DRAWS))
    parts = [frame[~is_incomplete], model.impute(frame[is_incomplete], seed, draws)]
    origins = np.concatenate([np.flatnonzero(~is_incomplete), np.tile(incomplete, draws)])
    order = np.concatenate([origins[: len(frame)].argsort(), np.arange(len(frame), len(origins))])
    return pd.concat([part for part in parts if len(part)]).iloc[order], origins[order]


def _compute_measures(variable: Variable, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return, for each measure of a variable, the number in each row whose mean is that measure."""
    numbers = encode_column(variable, frame[variable.name], "")
    if variable.shape:
        return {"mean brightness": numbers.mean(axis=(1, 2), dtype=np.float64)}
    if variable.levels:
        return {
            f"share of {level}": (numbers == position).astype(np.float64)
            for position, level in enumerate(variable.levels)
        }
    return {"mean": numbers}


def _compare_means(before: np.ndarray, after: np.ndarray, weights: np.ndarray, rows: int) -> dict[str, Any]:
    """Compare two measures of that many rows. The weights of each row's draws add up to 1."""
    mean_before, mean_after, effect = (np.average(each, weights=weights) for each in (before, after, after - before))
    figures = {"observed": mean_before, "counterfactual": mean_after, "effect": effect}
    if rows < 2:
        return figures
    # Rounding can give constant values a standard deviation above 0, so their range is tested first.
    spread_before = np.sqrt(weights @ (before - mean_before) ** 2 / (rows - 1)) if np.ptp(before) else 0.0
    spread_after = np.sqrt(weights @ (after - mean_after) ** 2 / (rows - 1)) if np.ptp(after) else 0.0
    if spread_before or spread_after:
        figures["cohens_d"] = effect / np.sqrt((spread_before**2 + spread_after**2) / 2)
        figures["welch_t"], figures["welch_p"] = stats.ttest_ind_from_stats(
            mean_after, spread_after, rows, mean_before, spread_before, rows, equal_var=False
        )
    return figures
