"""This module chooses what to condition on, from the covariance of the variables' features alone."""

from collections.abc import Collection, Sequence

import numpy as np

from causal_tasks.independence.pair_evidence.bases import stack_features

_MAX_NEIGHBOURS = 6
_ROWS_PER_NEIGHBOUR = 25
_MAX_SEPARATORS = 5
# A quick screen passes this many variables on to the exact comparison.
_LEADERS = 5
# A neighbour must explain this much, as a chi-squared with one degree of freedom.
_MIN_CHI_SQUARED = 10
_RIDGE = 1e-10
_MIN_VARIANCE = 1e-7


class FeatureCovariance:
    """A `FeatureCovariance` holds the covariance of all variables' features.

    The cost of a regression in it does not grow with the number of rows.

    Args:
        bases: Each variable's features, rows by features.
        numeric: The variables that count as determined once any mix of their features is. A categorical variable
            does not: with one level determined, the others can still be tested.
    """

    def __init__(self, bases: Sequence[np.ndarray], numeric: Collection[int]) -> None:
        self._numeric = numeric
        stacked = stack_features(bases)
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
        feature_count = len(self._features[target])
        max_neighbours = min(_MAX_NEIGHBOURS, self._rows // _ROWS_PER_NEIGHBOUR)
        while feature_count and len(chosen) < max_neighbours:
            chi_squared = self._screen(target, [*given, *chosen])
            if chi_squared.max() < _MIN_CHI_SQUARED + 2 * np.log(feature_count):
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

        What chance alone would give is taken off. The result is 0 if `given` determines either side.
        """
        products = self._compute_canonical_matrix(sources, target, given)
        if products is None:
            return 0.0
        spare_rows = max(self._rows - len(self._list_features(given)), 1)
        by_chance = (len(self._list_features(sources)) + 2 * len(products)) / spare_rows
        squared_correlation = np.linalg.eigvals(products).real.max()
        return float(np.sqrt(np.clip(squared_correlation - by_chance, 0, 1)))

    def is_determined(self, sources: Sequence[int], target: int, given: Sequence[int]) -> bool:
        """Return whether the `given` variables determine either side, so that no test given them can say anything."""
        return self._compute_canonical_matrix(sources, target, given) is None

    def find_separator(
        self, sources: Sequence[int], target: int, given: Sequence[int], candidates: Sequence[int]
    ) -> list[int]:
        """Return the candidates given which the sources and the target depend on each other least.

        Args:
            sources: The first variable or, in a series, its lags.
            target: The other variable.
            given: Variables that are always conditioned on.
            candidates: Variables that are added one at a time, while that weakens the dependence.
        """
        chosen: list[int] = []
        (weakest,) = self._measure_dependences(sources, target, [given])
        while len(chosen) < min(_MAX_SEPARATORS, len(candidates)):
            remaining = [candidate for candidate in candidates if candidate not in chosen]
            conditions = [[*given, *chosen, candidate] for candidate in remaining]
            strength, best = min(zip(self._measure_dependences(sources, target, conditions), remaining, strict=True))
            if strength >= weakest:
                break
            weakest = strength
            chosen.append(best)
        return chosen

    def _screen(self, target: int, given: Sequence[int]) -> np.ndarray:
        """Return each feature's largest chi-squared for a partial correlation with a feature of the target."""
        targets = self._features[target]
        regressors = self._list_features(given)
        slopes = self._solve(regressors, self._matrix[regressors])
        variances = np.maximum(self._matrix.diagonal() - (slopes * self._matrix[regressors]).sum(axis=0), _MIN_VARIANCE)
        covariances = self._matrix[targets] - self._matrix[np.ix_(targets, regressors)] @ slopes
        chi_squared = self._rows * (covariances**2 / np.outer(variances[targets], variances)).max(axis=0)
        chi_squared[np.isin(self._owners, [target, *given])] = 0
        return np.asarray(chi_squared)

    def _measure_dependences(
        self, sources: Sequence[int], target: int, conditions: Sequence[Sequence[int]]
    ) -> list[float]:
        """Return the sum of the squared canonical correlations given each set of variables.

        It is infinite where the set determines either side.
        """
        regressors = [self._list_features(given) for given in conditions]
        sizes = np.array([len(features) for features in regressors])
        dependences = np.full(len(conditions), np.inf)
        # The matrices are so small that calls cost more than arithmetic, so those of one size are solved together.
        for size in set(sizes.tolist()):
            positions = np.flatnonzero(sizes == size)
            stacked = np.array([regressors[position] for position in positions])
            is_defined, products = self._compute_canonical_matrices(sources, target, stacked)
            dependences[positions[is_defined]] = products.trace(axis1=1, axis2=2)
        return list(dependences.tolist())

    def _compute_canonical_matrix(self, sources: Sequence[int], target: int, given: Sequence[int]) -> np.ndarray | None:
        """Return a matrix whose eigenvalues are the squared canonical correlations, or None if they are undefined."""
        is_defined, products = self._compute_canonical_matrices(sources, target, self._list_features(given)[None])
        return products[0] if is_defined[0] else None

    def _compute_canonical_matrices(
        self, sources: Sequence[int], target: int, regressors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each row of regressor features leaves a canonical matrix, and the matrices that there are."""
        source_features = self._list_features(sources)
        tested = np.concatenate([source_features, self._features[target]])
        covariances = self._matrix[regressors[:, :, None], tested]
        explained = covariances.swapaxes(1, 2) @ self._solve(regressors, covariances)
        residuals = self._matrix[tested[:, None], tested] - explained + _RIDGE * np.eye(len(tested))

        source_part = slice(len(source_features))
        target_part = slice(len(source_features), None)
        is_defined = np.ones(len(regressors), bool)
        for variable, part in ((sources[0], source_part), (target, target_part)):
            blocks = residuals[:, part, part]
            is_defined &= blocks.diagonal(axis1=1, axis2=2).max(axis=1, initial=0) >= _MIN_VARIANCE
            if variable in self._numeric and is_defined.any():
                is_defined &= np.linalg.eigvalsh(blocks)[:, 0] >= _MIN_VARIANCE

        residuals = residuals[is_defined]
        forwards = np.linalg.solve(residuals[:, source_part, source_part], residuals[:, source_part, target_part])
        backwards = np.linalg.solve(residuals[:, target_part, target_part], residuals[:, target_part, source_part])
        return is_defined, backwards @ forwards

    def _solve(self, regressors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Return the slopes on the regressor features of whatever has these covariances with them.

        Both arguments may have a first axis for several regressions.
        """
        gram = self._matrix[regressors[..., :, None], regressors[..., None, :]] + _RIDGE * np.eye(regressors.shape[-1])
        return np.linalg.solve(gram, covariances)

    def _list_features(self, variables: Sequence[int]) -> np.ndarray:
        """Return the positions of the variables' features in the covariance matrix."""
        return np.concatenate([np.arange(0), *(self._features[variable] for variable in variables)])
