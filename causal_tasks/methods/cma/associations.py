"""This module tests whether a pair is associated through a hidden cause, and if so joins it as a chain.

A chain is a component of a chain graph: its members have dependent noise, and neither causes the other. It is compared
on held-out rows with no link between the two, with a direct edge in each direction, and with the draft as it stands.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from causal_tasks.graphs.graph import BIDIRECTED, UNDIRECTED, Pair
from causal_tasks.methods.cma.action_tables import ActionTables
from causal_tasks.methods.cma.draft import Change, Draft, Move
from causal_tasks.methods.cma.global_phase import Proposal
from causal_tasks.methods.cma.scorers.table import GraphScorer, NodeAndParents, sum_row_scores

SUPPORTED = "supported"
UNDECIDED = "cannot tell"
UNTESTED = "not tested"
INDEPENDENT = "no dependence is left"
DIRECT_EDGE = "a direct edge fits better"

# These are in standard errors. There is a test for each suggestion, so dependence needs more than a comparison does.
_MIN_Z_FOR_DEPENDENCE = 3
_MIN_Z_FOR_PREFERENCE = 2
# Two models that are the same but for rounding differ by a tiny amount with a tinier error, so the error has a floor.
_MIN_ERROR_NATS = 2

# A model of a pair is the family of each of its two nodes.
_PairModel = tuple[NodeAndParents, NodeAndParents]


class ChainTest(NamedTuple):
    """A `ChainTest` holds the outcome of testing one pair as a chain. Its fields name columns of `confounders.csv`.

    Attributes:
        verdict: One of the five verdicts above.
        over_none: The chain's gain on held-out rows over no link, in standard errors.
        over_edge: The chain's gain over the better of the two direct edges, in standard errors.
    """

    verdict: str
    over_none: float | None = None
    over_edge: float | None = None


class ChainSelector:
    """A `ChainSelector` decides which pairs of the draft are chains.

    The candidates are the pairs that have a suggested confounder, those that the tables flag as bidirectional, and
    those that the global phase calls associative.

    Args:
        tables: The prior's tables, which give the first two kinds of candidate.
        scorer: The scorer that fits the chains and their rivals.
        is_stated: A function that says whether the tables or the global phase state an edge.

    Attributes:
        tests: The outcome for each candidate in the latest call of `amend`.
    """

    def __init__(self, tables: ActionTables, scorer: GraphScorer, is_stated: Callable[[Pair], bool]) -> None:
        self._tables = tables
        self._scorer = scorer
        self._is_stated = is_stated
        self._confounded_pairs = {(confounder.a, confounder.b) for confounder in tables.list_confounders()}
        self._proposed_reasons: dict[Pair, str] = {}
        self.tests: dict[Pair, ChainTest] = {}

    def record_proposals(self, proposals: Iterable[Proposal]) -> None:
        """Note the pairs that the LLM calls associative. Any other proposal for such a pair takes that back."""
        for proposal in proposals:
            pair = (min(proposal.pair), max(proposal.pair))
            self._proposed_reasons.pop(pair, None)
            if proposal.is_association:
                self._proposed_reasons[pair] = proposal.reason

    def find_doubtful_pairs(self, draft: Draft) -> list[Pair]:
        """Return the linked pairs that the rows cannot tell from a chain, or that the tables flag as bidirectional."""
        pairs = {pair for pair, test in self.tests.items() if test.verdict == UNDECIDED}
        pairs.update(self._tables.find_bidirectional_pairs(draft.parents))
        return sorted(pair for pair in pairs if draft.find_edge(*pair) or pair in draft.chains)

    def amend(self, draft: Draft) -> Iterator[Change]:
        """Test all candidates against this draft, and then make and dissolve chains, the most dependent pair first.

        Where the rows cannot tell, a pair becomes a chain only if the LLM calls it associative.
        """
        bidirectional_pairs = self._tables.find_bidirectional_pairs(draft.parents)
        candidates = sorted({*self._confounded_pairs, *self._proposed_reasons, *bidirectional_pairs, *draft.chains})
        unlinked_models = {
            (a, b): (self._unlink(draft, a, b), self._unlink(draft, b, a))
            for a, b in candidates
            if self._scorer.can_chain(a, b)
        }
        self.tests = dict.fromkeys(candidates, ChainTest(UNTESTED)) | self._test_chains(draft, unlinked_models)

        # A new chain changes its members' families, which puts the other tests of those nodes out of date.
        changed_nodes: set[str] = set()
        for pair in sorted(unlinked_models, key=lambda pair: -(self.tests[pair].over_none or 0)):
            verdict = self.tests[pair].verdict
            is_proposed = pair in self._proposed_reasons
            is_wanted = verdict == SUPPORTED or (verdict == UNDECIDED and is_proposed)
            if pair in draft.chains and not is_wanted:
                yield draft.dissociate(pair, self._format_reason(pair))
            elif is_wanted and pair not in draft.chains and changed_nodes.isdisjoint(pair):
                mark = BIDIRECTED if is_proposed or pair in self._confounded_pairs else UNDIRECTED
                change = draft.associate(pair, mark, dict(unlinked_models[pair]), self._format_reason(pair))
                yield change
                if not change.obstacle:
                    changed_nodes.update(pair)
            elif is_proposed and not is_wanted:
                yield Change("chain", Move("associate", *pair), self._proposed_reasons[pair], obstacle=verdict)

    def _format_reason(self, pair: Pair) -> str:
        verdict, over_none, over_edge = self.tests[pair]
        reason = f"As a chain: {verdict}. {self._proposed_reasons.get(pair, '')}".rstrip()
        if over_edge is not None:
            reason += f" It gains {over_none:.1f} standard errors over no link, and {over_edge:.1f} over an edge."
        return reason

    def _unlink(self, draft: Draft, node: str, partner: str) -> NodeAndParents:
        """Return the node's family without its partner, and without the unstated parents that the two share.

        A false edge from the partner would bring the partner's parents along.
        """
        parents = draft.parents[node]
        if partner not in parents:
            return node, parents
        unstated_parents = [cause for cause in draft.parents[partner] if not self._is_stated((cause, node))]
        return node, parents.difference([partner], unstated_parents)

    def _test_chains(self, draft: Draft, unlinked_models: Mapping[Pair, _PairModel]) -> dict[Pair, ChainTest]:
        """Test each pair for dependence, and compare a chain with its rivals where there is some."""
        coupling_gains = self._scorer.compute_coupling_gains(list(unlinked_models.values()))
        gains = {pair: gain for pair, gain in zip(unlinked_models, coupling_gains, strict=True) if gain is not None}
        dependence = {pair: _compute_z_score(gain) for pair, gain in gains.items()}
        tests = {pair: ChainTest(INDEPENDENT, z_score) for pair, z_score in dependence.items()}

        rivals = {
            pair: _list_rivals(draft, unlinked_models[pair])
            for pair, z_score in dependence.items()
            if z_score > _MIN_Z_FOR_DEPENDENCE
        }
        families = [family for models in rivals.values() for model in models for family in model]
        row_scores = self._scorer.compute_row_scores(families)
        for pair, models in rivals.items():
            model_scores = [sum_row_scores([row_scores[family] for family in model]) for model in models]
            forwards, backwards, current, unlinked = model_scores
            if forwards is None or backwards is None or current is None or unlinked is None:
                tests[pair] = ChainTest(UNTESTED)
                continue
            chain = unlinked + gains[pair]
            over_edge = min(_compute_z_score(chain - forwards), _compute_z_score(chain - backwards))
            over_draft = _compute_z_score(chain - current)
            tests[pair] = ChainTest(_choose_verdict(over_edge, over_draft), dependence[pair], over_edge)
        return tests


def _list_rivals(draft: Draft, unlinked: _PairModel) -> list[_PairModel]:
    """Return the models of a pair with a --> b, with b --> a, as the draft has it, and without a link."""
    (a, parents_of_a), (b, parents_of_b) = unlinked
    forwards = ((a, parents_of_a), (b, parents_of_b | {a}))
    backwards = ((a, parents_of_a | {b}), (b, parents_of_b))
    current = ((a, draft.parents[a]), (b, draft.parents[b]))
    return [forwards, backwards, current, unlinked]


def _choose_verdict(over_edge: float, over_draft: float) -> str:
    if min(over_edge, over_draft) < -_MIN_Z_FOR_PREFERENCE:
        return DIRECT_EDGE
    return SUPPORTED if over_edge > _MIN_Z_FOR_PREFERENCE else UNDECIDED


def _compute_z_score(row_gains: np.ndarray) -> float:
    """Return the total gain in log-likelihood over the rows, divided by its standard error."""
    standard_error = row_gains.std(ddof=1) * np.sqrt(len(row_gains))
    return float(row_gains.sum() / max(standard_error, _MIN_ERROR_NATS))
