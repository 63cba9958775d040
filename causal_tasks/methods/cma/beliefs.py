"""This module holds what the agent believes about each edge before it looks at the fit of any deep SCM."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import permutations
from statistics import fmean

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.results.edge_probabilities import find_directions
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Pair
from causal_tasks.methods.calibrated.decision import EstimateUpdater, GraphEstimate
from causal_tasks.methods.calibrated.expert_noise import build_noise_model
from causal_tasks.methods.calibrated.method import fit_once
from causal_tasks.methods.calibrated.parameters import CalibratedParameters
from causal_tasks.methods.calibrated.questions.evidence import apply_likelihood_ratios
from causal_tasks.methods.cma.action_tables import ActionTables
from causal_tasks.methods.cma.draft import Draft, Move
from causal_tasks.methods.cma.feedback.answers import soften_claims, weigh_answers
from causal_tasks.methods.cma.feedback.findings import UNSUPPORTED_EDGE, VIOLATION, Finding
from causal_tasks.methods.cma.feedback.interview import AskedPair, EdgePosterior
from causal_tasks.methods.cma.global_phase import Proposal
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.priors.prior import Belief, Prior

# The global phase gives no probabilities, so an edge that it proposes gets this one.
_PROPOSED_PROBABILITY = 0.85
# No probability comes nearer to 0 or 1 than this, or the fit could never count against it.
_MIN_PROBABILITY = 0.02
_MIN_STATED_PROBABILITY = 0.5
# An edge whose probability is exactly the threshold is favoured over no edge, by this much in log odds.
_THRESHOLD_BONUS = 1e-9
# The state that `calibrated` chose leads the others by this much, so it wins where nothing else tells them apart.
_CALIBRATED_LEAD = 1e-6
# A confirmed finding adds these log odds to an edge. They are small, because `calibrated` has seen the same rows.
_CONFIRMED_LOG_ODDS = {VIOLATION: 1, UNSUPPORTED_EDGE: -1}


class EdgeBeliefs:
    """`EdgeBeliefs` combine the tables with the LLM's proposals and answers, and check them against the rows.

    The method `calibrated` makes that check, where it can take the data. Held-out likelihood could not make it alone,
    because on real rows nearly every edge raises it.

    Attributes:
        calibration: The estimate of `calibrated` from the beliefs and answers as of the last `calibrate`, or None if
            it has not run.
    """

    def __init__(self, tables: ActionTables, prior: Prior | None, parameters: CmaParameters, context: Context) -> None:
        dataset = context.dataset
        self._tables = tables
        self._threshold = parameters.prior_threshold
        self._images = set(dataset.images)
        self._is_series = dataset.design.steps is not None
        self._constraints = {belief[:2]: belief for belief in prior.constraints().beliefs} if prior else {}
        self._proposed_probabilities: dict[Pair, float] = {}

        table = Dataset(dataset.names, dataset.values, dataset.levels, design=dataset.design)
        self._table_context = Context(table, context.seed, context.work)
        self._calibrated_parameters = _choose_calibrated_parameters(parameters, table)
        # The beliefs often stay the same from one iteration to the next.
        self._fit_cached = lru_cache(1)(self._fit)
        self._is_up_to_date = False
        self.calibration: GraphEstimate | None = None
        self._calibrated_directions: set[Pair] = set()

        self._names = dataset.names
        self._positions = {name: position for position, name in enumerate(dataset.names)}
        self._parameters = parameters
        self._asked_pairs: list[AskedPair] = []
        self._answer_ratios = np.ones((len(dataset.names), len(dataset.names)))
        self._drawn_graphs: np.ndarray | None = None
        self._confirmed_findings: dict[Pair, str] = {}

    def record_proposals(self, proposals: Iterable[Proposal], draft: Draft) -> None:
        """Take the global phase's proposals into the beliefs. The latest proposal for a pair replaces earlier ones."""
        for proposal in proposals:
            if not proposal.is_association and not proposal.is_applicable(draft):
                continue
            edges = [proposal.pair]
            # In a series, only a reversal says anything about the opposite edge.
            if not self._is_series or proposal.wanted not in (None, proposal.pair):
                edges.append(proposal.pair[::-1])
            for edge in edges:
                self._proposed_probabilities[edge] = _PROPOSED_PROBABILITY if edge == proposal.wanted else 0.0
            self._is_up_to_date = False

    def record_findings(self, findings: Iterable[Finding]) -> None:
        """Note the findings that the evidence on their pair confirms. They outlast the graph that they came from."""
        for finding in findings:
            if finding.is_confirmed:
                self._confirmed_findings[finding.pair] = finding.kind
                if not self._is_series:
                    self._confirmed_findings[finding.pair[::-1]] = finding.kind

    def get_confirmed_finding(self, edge: Pair) -> str | None:
        """Return the kind of the confirmed finding that bears on this edge, or None if there has been none."""
        return self._confirmed_findings.get(edge)

    def record_answers(self, asked_pairs: Sequence[AskedPair]) -> None:
        """Take the LLM's answers to direct questions into the beliefs."""
        answered = [asked for asked in asked_pairs if asked.answer is not None]
        self._asked_pairs += answered
        if answered:
            self._is_up_to_date = False

    def estimate_edge_probabilities(self) -> EdgePosterior:
        """Return the probability of each edge between columns, by all that is known so far."""
        self.calibrate()
        if self.calibration is not None:
            return EdgePosterior(self.calibration.edge_probabilities, self._drawn_graphs)
        probabilities = soften_claims(self._build_stated_matrix(), self._is_series)
        return EdgePosterior(apply_likelihood_ratios(probabilities, self._answer_ratios), None)

    def calibrate(self) -> None:
        """Update `calibration`, by running `calibrated` with the stated probabilities as its prior.

        The answers then update that estimate, just as an expert's do under `calibrated`'s own `ask`.
        """
        if self._is_up_to_date:
            return
        self._is_up_to_date = True
        if self._calibrated_parameters is None:
            self._weigh_answers(soften_claims(self._build_stated_matrix(), self._is_series))
            return
        estimate, update_estimate = self._fit_cached(self._calibrated_parameters, self._build_prior())
        if self._asked_pairs:
            self._weigh_answers(estimate.edge_probabilities)
            estimate, self._drawn_graphs = update_estimate(self._answer_ratios)
        self.calibration = estimate
        self._calibrated_directions = find_directions(estimate.graph)

    def _weigh_answers(self, probabilities_before: np.ndarray) -> None:
        if self._asked_pairs:
            stated = self._build_stated_matrix()
            self._answer_ratios = weigh_answers(
                self._asked_pairs, probabilities_before, stated, self._parameters, self._table_context
            )

    def _build_stated_matrix(self) -> np.ndarray:
        """Return the stated probability of each edge between columns, with causes in rows and 0 where it is unknown."""
        matrix = np.zeros((len(self._names), len(self._names)))
        for (row, cause), (column, effect) in permutations(enumerate(self._names), 2):
            matrix[row, column] = self._compute_stated_probability((cause, effect)) or 0
        return matrix

    def _build_prior(self) -> Prior:
        """Return the stated probabilities and the constraints as a prior over the columns."""
        beliefs = []
        for edge in permutations(self._names, 2):
            belief = self._constraints.get(edge) or Belief(*edge, self._compute_stated_probability(edge))
            if belief.probability != 0 or belief.constraint:
                beliefs.append(belief)
        return Prior(tuple(beliefs))

    def is_stated(self, edge: Pair) -> bool:
        """Return whether the tables and the proposals make the edge at least as likely as not."""
        return (self._compute_stated_probability(edge) or 0) >= _MIN_STATED_PROBABILITY

    def is_calibrated(self, pair: Collection[str], draft: Draft) -> bool:
        """Return whether the check against the rows covers this pair.

        It does not cover an image or a child of one, since `calibrated` sees no image and would take it for a hidden
        cause.
        """
        if self.calibration is None:
            return False
        return all(node not in self._images and self._images.isdisjoint(draft.parents[node]) for node in pair)

    def compute_log_odds(self, move: Move, draft: Draft) -> float:
        """Return the log odds of the pair's state after the move against its state before.

        A state is an edge in either direction, or no edge. The odds are shifted so that an edge whose probability is
        at the threshold is as good as none.
        """
        edge = (move.cause, move.effect)
        directions = [edge] if self._is_series else [edge, (move.effect, move.cause)]
        states: list[Pair | None] = [*directions, None]
        if self.calibration is not None and self.is_calibrated(edge, draft):
            matrix = self.calibration.edge_probabilities
            probabilities = [self._look_up(matrix, direction) for direction in directions]
            scores = _score_states(probabilities, self.calibration.threshold)
            scores = _favour_graph(scores, states, self._calibrated_directions)
        else:
            stated_probabilities = [self._compute_stated_probability(direction) for direction in directions]
            scores = _score_states(stated_probabilities, self._threshold)
            if self._images.isdisjoint(edge):
                for position, direction in enumerate(directions):
                    scores[position] += math.log(self._look_up(self._answer_ratios, direction))
        if finding := self.get_confirmed_finding(edge):
            for position in range(len(directions)):
                scores[position] += _CONFIRMED_LOG_ODDS[finding]
        state_before = None if move.action == "add" else edge
        return scores[states.index(move.new_edge)] - scores[states.index(state_before)]

    def _compute_stated_probability(self, edge: Pair) -> float | None:
        """Return the edge's probability by the tables and the proposals alone, or None if it is unknown."""
        sources = [self._tables.compute_mean_probability(*edge), self._proposed_probabilities.get(edge)]
        probabilities = [probability for probability in sources if probability is not None]
        if probabilities:
            return fmean(probabilities)
        # Where the global phase is the only source, an edge that it has not proposed counts as denied.
        if self._proposed_probabilities and not self._tables.has_prior:
            return 0
        return None

    def _look_up(self, matrix: np.ndarray, edge: Pair) -> float:
        cause, effect = edge
        return float(matrix[self._positions[cause], self._positions[effect]])

    def _fit(self, parameters: CalibratedParameters, prior: Prior) -> tuple[GraphEstimate, EstimateUpdater]:
        noise_model = build_noise_model(prior, self._table_context.dataset, trust_directions=True)
        return fit_once(prior, noise_model, parameters, self._table_context)


def _choose_calibrated_parameters(parameters: CmaParameters, table: Dataset) -> CalibratedParameters | None:
    """Return the parameters of the check against the rows, or None if it is switched off or cannot take the table."""
    if parameters.fit == "none" or not parameters.robust or len(table.names) <= 1:
        return None
    try:
        calibrated_parameters = CalibratedParameters(max_lag=parameters.max_lag, detrend=parameters.detrend)
        calibrated_parameters.check_data(table)
    except InputError:
        return None
    return calibrated_parameters


def _score_states(probabilities: Sequence[float | None], threshold: float) -> list[float]:
    """Return the log odds of each direction of a pair against no edge, followed by 0 for no edge itself.

    The likelier direction gets the odds that the pair is joined at all, divided by the odds at the threshold. The
    other direction gets less, in proportion to its probability.
    """
    threshold = min(max(threshold, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    if all(probability is None for probability in probabilities):
        # A pair about which nothing is known is joined with half of the threshold's probability.
        probabilities = [threshold / 2 / len(probabilities)] * len(probabilities)
    numbers = [probability or 0 for probability in probabilities]
    joined = min(sum(numbers), 1 - _MIN_PROBABILITY) or _MIN_PROBABILITY
    odds = max(joined, _MIN_PROBABILITY) / (1 - joined) * (1 - threshold) / threshold
    weights = [max(probability, _MIN_PROBABILITY / len(numbers)) for probability in numbers]
    direction_scores = [math.log(odds * weight / max(weights)) + _THRESHOLD_BONUS for weight in weights]
    return [*direction_scores, 0]


def _favour_graph(scores: list[float], states: list[Pair | None], directions: Collection[Pair]) -> list[float]:
    """Raise the score of the state that the graph with these `directions` has until it just leads.

    The graph of `calibrated` has already settled cycles and feedback. Where it has an undirected edge, both directions
    are raised alike, so the pair is joined and the two keep their odds.
    """
    chosen_states: list[Pair | None] = [state for state in states if state in directions]
    if not chosen_states:
        chosen_states = [None]
    best_chosen_score = max(scores[states.index(state)] for state in chosen_states)
    lift = max(scores) + _CALIBRATED_LEAD - best_chosen_score
    return [score + lift if state in chosen_states else score for state, score in zip(states, scores, strict=True)]
