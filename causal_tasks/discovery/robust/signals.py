"""The figures that the combiner reads of a table of independent rows."""

import math
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import standardised
from causal_tasks.discovery.averaging.features import Features
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.robust.evidence import Evidence
from causal_tasks.discovery.robust.fit_checks import FitChecks
from causal_tasks.discovery.robust.linear_scores import squared_partial_correlations
from causal_tasks.discovery.robust.pair_signals import (
    Signals,
    agreement_signals,
    association_signals,
    bounded_log_odds,
    claim_signals,
    given_parents,
    weighted_mean,
)
from causal_tasks.discovery.robust.rows import distances_from_normal, normal_scores, numeric_columns


class SignalReader:
    """Reads what a table says once, and then each prior against it."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, dataset = evidence, evidence.dataset
        self.seed = evidence.seed
        self._numeric, values = numeric_columns(dataset), np.array(dataset.values)
        values[:, self._numeric] = normal_scores(values[:, self._numeric])
        self._ranked = values
        if dataset.design.gaps is not None:
            filled = evidence.ranks.scores.features
            values[:, self._numeric] = filled.values[[filled.linear[at][0] for at in self._numeric]].T
        self._features = Features(replace(dataset, values=values), with_hinges=False), evidence.ranks.scores.features
        self._of_data = (
            association_signals(*self._features)
            | Signals({"lagged": self._lagged()}, {}, {}, {})
            | self._posteriors()
            | self._margins()
        )

    def read(self, witness: Witness, rng: np.random.Generator) -> Signals:
        """All signals, under this prior. The posteriors with the prior are sampled here."""
        evidence = self.evidence
        directed: dict[str, np.ndarray] = {}
        speaks = witness.heard.any() or witness.required.any() or witness.forbidden.any()
        for name, posterior in (("ranks", evidence.ranks), ("values", evidence.values)):
            guided = posterior.given(witness, rng) if speaks else posterior.alone
            directed |= {f"{name} with prior": guided, f"{name} with prior, log odds": bounded_log_odds(guided)}
        of_prior = claim_signals(witness, *self._features) | agreement_signals(witness, self._of_data)
        return self._of_data | Signals(directed, {}, {}, {}) | of_prior

    def _lagged(self) -> np.ndarray:
        """How well the cause's last value foretells the effect, beyond the effect's own."""
        size = len(self._ranked.T)
        if not self.evidence.rows.is_autocorrelated:
            return np.zeros((size, size))
        now, before = standardised(self._ranked[1:]), standardised(self._ranked[:-1])
        covariance = np.cov(np.hstack([before, now]).T)
        squares = [squared_partial_correlations(covariance, np.array([at]), size + at)[:size] for at in range(size)]
        return np.sqrt(np.maximum(np.array(squares).T - 1 / len(now), 0))

    def _posteriors(self) -> Signals:
        evidence, found = self.evidence, Signals({}, {}, {}, {})
        views = ("ranks", evidence.ranks, evidence.rank_checks), ("values", evidence.values, evidence.value_checks)
        for name, posterior, checks in views:
            joined = posterior.alone + posterior.alone.T
            found.directed[name] = posterior.alone
            found.symmetric[f"{name}, log odds"] = bounded_log_odds(joined)
            found.symmetric[f"{name}, shared neighbours"] = np.log1p(joined @ joined)
            found.nodes[f"{name}, degree"] = np.log1p(joined.sum(axis=0))
            found.table[f"{name}, degree"] = math.log1p(joined.sum() / len(joined))
            found.table[f"{name}, triangles"] = weighted_mean(np.minimum(joined @ joined, 1), joined)
            found |= _of_checks(name, checks)
        ranks, values = evidence.ranks.alone, evidence.values.alone
        sizes = given_parents(evidence.ranks.scores.features, ranks * (ranks > ranks.T) * 2)
        found.directed["adjusted, given parents"] = sizes
        found.table["ranks in values"] = weighted_mean(values + values.T, ranks)
        found.table["values in ranks"] = weighted_mean(ranks + ranks.T, values)
        found.table["directions agree"] = weighted_mean(
            values / (values + values.T + 1e-9), ranks * (values + values.T)
        )
        found.table["weak edges"] = weighted_mean(np.maximum(sizes, sizes.T) < 0.25, values)
        return found

    def _margins(self) -> Signals:
        dataset, rows, size = self.evidence.dataset, self.evidence.rows, len(self._ranked.T)
        present = [column[dataset.design.usable(dataset.rows, [at], ())] for at, column in enumerate(dataset.values.T)]
        counts = [np.unique(column, return_counts=True)[1] for column in present]
        is_numeric = np.isin(np.arange(size), self._numeric)
        ranked = standardised(self._ranked)
        nodes = {
            "categorical": 1.0 - is_numeric,
            "ties": np.array([(each**2).sum() / each.sum() ** 2 for each in counts]) ** 0.5,
            "non-normal margin": is_numeric * np.sqrt(distances_from_normal(dataset)),
            "autocorrelation": (ranked[1:] * ranked[:-1]).mean(axis=0) * (rows.effective_rows < dataset.rows),
        }
        table = {name: float(values.mean()) for name, values in nodes.items()} | {
            "rows": math.log(dataset.rows),
            "effective rows": math.log(rows.effective_rows),
            "columns": math.log(size),
            "flexible": float(self.evidence.flexible),
            "autocorrelated": float(rows.is_autocorrelated),
            "batches": float(rows.batches > 1),
            "clusters": float(rows.clusters > 1),
            "outliers": math.sqrt(rows.outliers / dataset.rows),
        }
        return Signals({}, {}, nodes, table)


def _of_checks(view: str, checks: FitChecks) -> Signals:
    nodes = {f"{view}, {name}": np.sqrt(values) for name, values in vars(checks).items()}
    return Signals({}, {}, nodes, {name: float(values.mean()) for name, values in nodes.items()})
