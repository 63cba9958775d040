"""The figures that are measured for each pair that may be joined."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, measure_non_normality
from causal_tasks.independence.pair_evidence.conditional import Dependence
from causal_tasks.independence.pair_evidence.pairs import PairEvidence, PairTests
from causal_tasks.methods.calibrated.expert_noise import Witness

# A pair is measured if the prior, or else a search of the data, gives it at least this probability.
_LEAST_CLAIM = 0.15
_LEAST_POSTERIOR = 0.02
_LEAST_P_VALUE = 1e-15
_NO_TEST = Dependence(p_value=1.0, size=0.0, bound=1.0)


@dataclass(frozen=True)
class Measures:
    """What the data show of some pairs of columns.

    Args:
        columns: The number of columns in the table.
        pairs: The positions (a, b) of each pair's columns, with a below b.
        values: Arrays with a row for each pair. The first column is about a --> b, and the second about b --> a.
            A figure about one column is that of the edge's effect.
    """

    columns: int
    pairs: np.ndarray
    values: Mapping[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    def to_matrix(self, figures: np.ndarray) -> np.ndarray:
        """Return figures in this layout as a matrix with causes in rows. It has 0 for the pairs not measured."""
        matrix = np.zeros((self.columns, self.columns))
        matrix[self.pairs, self.pairs[:, ::-1]] = figures
        return matrix


def read_both_ways(matrix: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's two entries of a matrix that has causes in rows, in the layout of `Measures`."""
    return np.asarray(matrix[pairs, pairs[:, ::-1]], dtype=float)


def read_effects(figures: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the figure of each edge's effect, from one figure for each column, in the layout of `Measures`."""
    return np.asarray(figures[pairs[:, ::-1]], dtype=float)


def describe_margins(dataset: Dataset, is_serial: bool) -> dict[str, np.ndarray]:
    """Return figures on each column's own distribution. `is_serial` says whether the order of the rows counts."""
    present = [
        column[dataset.design.find_usable_rows(dataset.rows, [at], ())] for at, column in enumerate(dataset.values.T)
    ]
    ranked = compute_normal_scores(dataset.values)
    return {
        "ties": np.array([np.linalg.norm(np.unique(each, return_counts=True)[1]) / len(each) for each in present]),
        "non-normal margin": np.sqrt(measure_non_normality(dataset)),
        "autocorrelation": (ranked[1:] * ranked[:-1]).mean(axis=0) * is_serial,
        "log rows": np.log([len(each) for each in present]),
    }


def choose_pairs(witness: Witness, posteriors: Iterable[np.ndarray], tests: PairTests) -> np.ndarray:
    """Return the pairs that the prior or a search proposes, and each column with its strongest partner."""
    columns = tests.columns
    is_chosen = (witness.said + witness.said.T >= _LEAST_CLAIM) | witness.constraints.required
    for posterior in posteriors:
        is_chosen |= posterior + posterior.T >= _LEAST_POSTERIOR
    is_chosen = is_chosen[:columns, :columns] | _mark_strongest(tests)
    return np.argwhere(np.triu(is_chosen | is_chosen.T, 1))


def measure_tests(tests: PairTests, pairs: np.ndarray, is_joined: np.ndarray) -> dict[str, np.ndarray]:
    """Return the outcomes of the independence tests, and the strength of each column's strongest partner.

    That strength is measured alone, and given the column's other neighbours.

    Args:
        tests: The tests of the table.
        pairs: The pairs to measure.
        is_joined: A symmetric matrix of the pairs that the searches join.
    """
    is_strongest = _mark_strongest(tests)
    names = [*_describe(PairEvidence()), "strength if strongest", "strength alone if strongest"]
    found = np.zeros((len(pairs), 2, len(names)))
    for position, pair in enumerate(pairs.tolist()):
        for way, (cause, effect) in enumerate((pair, pair[::-1])):
            strengths = [0.0, 0.0]
            if is_strongest[cause, effect]:
                others = set(np.flatnonzero(is_joined[: tests.columns, effect]).tolist()) - {cause}
                strengths = [tests.measure_strength(cause, effect, given) for given in (sorted(others), [])]
            found[position, way] = [*_describe(tests.test(cause, effect)).values(), *strengths]
    return {name: found[:, :, position] for position, name in enumerate(names)}


def _mark_strongest(tests: PairTests) -> np.ndarray:
    """Return a matrix in which each column marks the row of its strongest partner."""
    is_strongest = np.zeros((tests.columns, tests.columns), bool)
    for column in range(tests.columns):
        if (partner := tests.find_strongest(column)) is not None:
            is_strongest[partner, column] = True
    return is_strongest


def _describe(evidence: PairEvidence) -> dict[str, float]:
    described = {
        "tested": float(evidence.weakest is not None),
        "unrelated": float(evidence.is_unrelated),
        "explained": float(evidence.is_explained),
        "marginal p": evidence.marginal_p,
        "masked p": evidence.masked_p,
    }
    for name, test in (("alone", evidence.alone), ("weakest", evidence.weakest), ("given all", evidence.given_all)):
        p_value, size, bound = test or _NO_TEST
        described[f"{name} z"] = float(-ndtri(max(p_value, _LEAST_P_VALUE) / 2))
        described[f"{name} size"] = size
        described[f"{name} bound"] = bound
    return described
