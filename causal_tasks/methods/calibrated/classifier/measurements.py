"""This module chooses the pairs that may be joined, and takes the measurements that tables and series have in common.

Many of the measurements' names become names of features, which the shipped weights record.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, measure_non_normality
from causal_tasks.independence.pair_evidence.conditional import Dependence
from causal_tasks.independence.pair_evidence.pairs import PairEvidence, PairTests
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.runtime.progress import track

# The data are scored in two views: as normal scores of their ranks, and as they are.
VIEWS = ("ranks", "values")
# A dependence is significant at 1% if its z exceeds this, and it is weak if its size is below the second figure.
SIGNIFICANT_Z = 2.6
WEAK_SIZE = 0.2

# A pair is measured if the prior, or else a posterior over graphs, gives it at least this probability.
_MIN_CLAIM = 0.15
_MIN_POSTERIOR = 0.02
# This keeps z finite.
_MIN_P_VALUE = 1e-15
_NO_TEST = Dependence(p_value=1.0, size=0.0, bound=1.0)


@dataclass(frozen=True)
class PairMeasurements:
    """`PairMeasurements` holds what the data show of some pairs of columns.

    Args:
        columns: The number of columns in the table.
        pairs: The positions (a, b) of each pair's columns, with a below b.
        values: The measurements by name. Each is in the *pair layout*: it has a row for each pair, whose first entry
            is about a --> b and whose second is about b --> a. A figure about one column is that of the edge's effect.
    """

    columns: int
    pairs: np.ndarray
    values: Mapping[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    def to_matrix(self, figures: np.ndarray) -> np.ndarray:
        """Return figures in the pair layout as a matrix with causes in rows. It has 0 for the pairs not measured."""
        matrix = np.zeros((self.columns, self.columns))
        matrix[self.pairs, self.pairs[:, ::-1]] = figures
        return matrix


def read_both_ways(matrix: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's two entries of a matrix that has causes in rows, in the pair layout."""
    return np.asarray(matrix[pairs, pairs[:, ::-1]], dtype=float)


def read_effects(figures: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the figure of each edge's effect in the pair layout, given one figure for each column."""
    return np.asarray(figures[pairs[:, ::-1]], dtype=float)


def iterate_edges(pairs: np.ndarray) -> Iterator[tuple[tuple[int, int], int, int]]:
    """Yield both edges of each pair, each as its index in the pair layout, its cause and its effect."""
    for row, (a, b) in enumerate(pairs.tolist()):
        yield (row, 0), a, b
        yield (row, 1), b, a


def choose_pairs(noise_model: ExpertNoiseModel, posteriors: Iterable[np.ndarray], tests: PairTests) -> np.ndarray:
    """Return the pairs that the prior or a posterior proposes, and each column with its strongest partner.

    Args:
        noise_model: The model of the prior.
        posteriors: Matrices of edge probabilities. They may have a last column for groups, which is left out.
        tests: The independence tests of the data.
    """
    stated_edges = noise_model.stated_edges
    is_chosen = (stated_edges + stated_edges.T >= _MIN_CLAIM) | noise_model.constraints.required
    for posterior in posteriors:
        is_chosen |= posterior + posterior.T >= _MIN_POSTERIOR
    is_chosen = is_chosen[: tests.columns, : tests.columns] | _mark_strongest_partners(tests)
    return np.argwhere(np.triu(is_chosen | is_chosen.T, 1))


def measure_margins(dataset: Dataset, is_serial: bool) -> dict[str, np.ndarray]:
    """Return figures on each column's own distribution. `is_serial` says whether the order of the rows counts."""
    ties = []
    observed_rows = []
    for column, values in enumerate(dataset.values.T):
        observed = values[dataset.design.find_usable_rows(dataset.rows, complete=[column], unset=())]
        _, counts = np.unique(observed, return_counts=True)
        ties.append(np.linalg.norm(counts) / len(observed))
        observed_rows.append(len(observed))

    autocorrelations = np.zeros(len(dataset.names))
    if is_serial:
        normal_scores = compute_normal_scores(dataset.values)
        autocorrelations = (normal_scores[1:] * normal_scores[:-1]).mean(axis=0)
    return {
        "ties": np.array(ties),
        "non-normal margin": np.sqrt(measure_non_normality(dataset)),
        "autocorrelation": autocorrelations,
        "log rows": np.log(observed_rows),
    }


def measure_tests(tests: PairTests, pairs: np.ndarray, is_joined: np.ndarray) -> dict[str, np.ndarray]:
    """Return the outcomes of the independence tests, and the strength of each column's strongest partner.

    That strength is measured given the column's other neighbours, and alone. It is 0 for every other cause.

    Args:
        tests: The independence tests of the data.
        pairs: The pairs to measure.
        is_joined: A symmetric mask of the pairs that the posteriors join.
    """
    is_strongest = _mark_strongest_partners(tests)
    names = [*_flatten_evidence(PairEvidence()), "strength if strongest", "strength alone if strongest"]
    measurements = {name: np.zeros(pairs.shape) for name in names}
    for index, cause, effect in track("Testing pairs", iterate_edges(pairs), pairs.size):
        if is_strongest[cause, effect]:
            neighbours = np.flatnonzero(is_joined[: tests.columns, effect]).tolist()
            others = [neighbour for neighbour in neighbours if neighbour != cause]
            measurements["strength if strongest"][index] = tests.measure_strength(cause, effect, others)
            measurements["strength alone if strongest"][index] = tests.measure_strength(cause, effect, [])
        for name, figure in _flatten_evidence(tests.test(cause, effect)).items():
            measurements[name][index] = figure
    return measurements


def _mark_strongest_partners(tests: PairTests) -> np.ndarray:
    """Return a matrix in which each column marks the row of its strongest partner."""
    is_strongest = np.zeros((tests.columns, tests.columns), bool)
    for column in range(tests.columns):
        partner = tests.find_strongest(column)
        if partner is not None:
            is_strongest[partner, column] = True
    return is_strongest


def _flatten_evidence(evidence: PairEvidence) -> dict[str, float]:
    """Return the outcomes of a pair's tests as named numbers."""
    figures = {
        "tested": float(evidence.weakest is not None),
        "unrelated": float(evidence.is_unrelated),
        "explained": float(evidence.is_explained),
        "marginal p": evidence.marginal_p,
    }
    for name, test in (("alone", evidence.alone), ("weakest", evidence.weakest), ("given all", evidence.given_all)):
        p_value, size, bound = test or _NO_TEST
        figures[f"{name} z"] = float(-ndtri(max(p_value, _MIN_P_VALUE) / 2))
        figures[f"{name} size"] = size
        figures[f"{name} bound"] = bound
    return figures
