"""Choosing what to condition on, from the features' covariance alone."""

from collections.abc import Collection, Sequence

import numpy as np

_MAX_NEIGHBOURS = 6
_ROWS_PER_NEIGHBOUR = 25
_MAX_SEPARATORS = 5
# How many variables a quick screen passes on to the exact comparison.
_LEADERS = 5
# A neighbour must explain this much, as a chi-squared with one degree of freedom.
_LEAST_CHI_SQUARED = 10
_RIDGE = 1e-10
_LEAST_VARIANCE = 1e-7


class FeatureCovariance:
    """The covariance of all variables' features, in which regressions cost nothing that grows with the rows.

    Args:
        bases: Each variable's features, rows by features.
        numbers: The variables that count as determined once any mix of their features is. A categorical variable
            does not: with one level determined, the others can still be tested.
    """

    def __init__(self, bases: Sequence[np.ndarray], numbers: Collection[int]) -> None:
        self._numbers = numbers
        stacked = np.hstack(bases)
        self._rows = len(stacked)
        self._matrix = stacked.T @ stacked / self._rows
        self._owners = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
        self._features = [np.flatnonzero(self._owners == variable) for variable in range(len(bases))]

    def select_neighbours(self, target: int, given: Sequence[int]) -> list[int]:
        """Return the variables that best predict the target's features, chosen one at a time.

        Args:
            target: The variable to predict.
            given: Variables that are in the regression from the start.
        """
        chosen: list[int] = []
        features = len(self._features[target])
        while features and len(chosen) < min(_MAX_NEIGHBOURS, self._rows // _ROWS_PER_NEIGHBOUR):
            chi_squared = self._screen(target, [*given, *chosen])
            if chi_squared.max() < _LEAST_CHI_SQUARED + 2 * np.log(features):
                break
            chosen.append(int(self._owners[chi_squared.argmax()]))
        return chosen

    def find_strongest(self, target: int, given: Sequence[int]) -> int | None:
        """Return the one variable that depends most on the target beyond the `given` ones, or None if none can."""
        if not len(self._features[target]):
            return None
        chi_squared = self._screen(target, given)
        ranked = np.argsort(-chi_squared, kind="stable")[: np.count_nonzero(chi_squared)]
        leaders = list(dict.fromkeys(self._owners[ranked].tolist()))[:_LEADERS]
        return max(leaders, key=lambda variable: self.measure_strength([variable], target, given), default=None)

    def measure_strength(self, sources: Sequence[int], target: int, given: Sequence[int]) -> float:
        """Return the largest partial correlation of any mix of the sources' features with any mix of the target's.

        What chance alone would give is taken off. It is 0 if `given` determines either side.
        """
        products = self._canonical_matrix(sources, target, given)
        if products is None:
            return 0.0
        spare_rows = max(self._rows - len(self._features_of(given)), 1)
        by_chance = (len(self._features_of(sources)) + 2 * len(products)) / spare_rows
        return float(np.sqrt(np.clip(np.linalg.eigvals(products).real.max() - by_chance, 0, 1)))

    def is_determined(self, sources: Sequence[int], target: int, given: Sequence[int]) -> bool:
        """Return whether the `given` variables determine either side, so that no test given them can say anything."""
        return self._canonical_matrix(sources, target, given) is None

    def find_separator(
        self, sources: Sequence[int], target: int, given: Sequence[int], candidates: Sequence[int]
    ) -> list[int]:
        """Return the candidates given which the sources and the target depend on each other least.

        Args:
            sources: A variable, or in a series its lags.
            target: The other variable.
            given: Variables that are always conditioned on.
            candidates: Variables that are added one at a time, while that weakens the dependence.
        """
        chosen: list[int] = []
        weakest = self._measure_dependence(sources, target, given)
        while len(chosen) < min(_MAX_SEPARATORS, len(candidates)):
            strength, best = min(
                (self._measure_dependence(sources, target, [*given, *chosen, candidate]), candidate)
                for candidate in candidates
                if candidate not in chosen
            )
            if strength >= weakest:
                break
            weakest = strength
            chosen.append(best)
        return chosen

    def _screen(self, target: int, given: Sequence[int]) -> np.ndarray:
        """Return each feature's largest chi-squared for a partial correlation with a feature of the target."""
        targets = self._features[target]
        used = self._features_of(given)
        slopes = np.linalg.solve(self._matrix[np.ix_(used, used)] + _RIDGE * np.eye(len(used)), self._matrix[used])
        variances = np.maximum(self._matrix.diagonal() - (slopes * self._matrix[used]).sum(axis=0), _LEAST_VARIANCE)
        covariances = self._matrix[targets] - self._matrix[np.ix_(targets, used)] @ slopes
        chi_squared = self._rows * (covariances**2 / np.outer(variances[targets], variances)).max(axis=0)
        chi_squared[np.isin(self._owners, [target, *given])] = 0
        return np.asarray(chi_squared)

    def _measure_dependence(self, sources: Sequence[int], target: int, given: Sequence[int]) -> float:
        """Return the sum of the squared canonical correlations, or infinity if `given` determines either side."""
        products = self._canonical_matrix(sources, target, given)
        return np.inf if products is None else float(products.trace())

    def _canonical_matrix(self, sources: Sequence[int], target: int, given: Sequence[int]) -> np.ndarray | None:
        """Return a matrix whose eigenvalues are the squared canonical correlations, or None if they are undefined."""
        first = self._features_of(sources)
        tested = np.concatenate([first, self._features[target]])
        used = self._features_of(given)
        crossed = self._matrix[used[:, None], tested]
        slopes = np.linalg.solve(self._matrix[used[:, None], used] + _RIDGE * np.eye(len(used)), crossed)
        left = self._matrix[tested[:, None], tested] - crossed.T @ slopes + _RIDGE * np.eye(len(tested))
        split = len(first)
        variances = left.diagonal()
        if min(variances[:split].max(initial=0), variances[split:].max(initial=0)) < _LEAST_VARIANCE:
            return None
        for variable, block in ((sources[0], left[:split, :split]), (target, left[split:, split:])):
            if variable in self._numbers and np.linalg.eigvalsh(block)[0] < _LEAST_VARIANCE:
                return None
        forwards = np.linalg.solve(left[:split, :split], left[:split, split:])
        backwards = np.linalg.solve(left[split:, split:], left[split:, :split])
        return np.asarray(backwards @ forwards)

    def _features_of(self, variables: Sequence[int]) -> np.ndarray:
        return np.concatenate([np.arange(0), *(self._features[variable] for variable in variables)])
