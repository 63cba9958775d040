"""This module assembles the agent's parts, and runs the steps that amend and score its draft."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.context import Context
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.llm.prompts.questions import Questioner
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.cma.action_tables import ActionTables
from causal_tasks.methods.cma.associations import ChainSelector, ChainTest
from causal_tasks.methods.cma.beliefs import EdgeBeliefs
from causal_tasks.methods.cma.draft import Change, Draft, Move, SummaryDraft
from causal_tasks.methods.cma.feedback.findings import DraftTester, Finding
from causal_tasks.methods.cma.feedback.interview import AskedPair, Interview
from causal_tasks.methods.cma.global_phase import GlobalPhase, Proposal, apply_proposals
from causal_tasks.methods.cma.local_phase import LocalPhase
from causal_tasks.methods.cma.parameters import CmaParameters
from causal_tasks.methods.cma.scorers.images import ImageGraphScorer
from causal_tasks.methods.cma.scorers.series import SeriesGraphScorer, SeriesLags
from causal_tasks.methods.cma.scorers.table import GraphScorer
from causal_tasks.methods.cma.verification import amend_by_verification
from causal_tasks.methods.cma.weighing import amend_by_weighing
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior, Reason


@dataclass(frozen=True)
class ScoredDraft:
    """A `ScoredDraft` holds the draft at the end of one iteration, and how well it fits.

    Attributes:
        iteration: The number of the iteration, from 0.
        graph: The draft as it then stood.
        score: The log-likelihood by which drafts are compared. It is None if nothing was fitted, or the fit diverged.
        fit_metrics: The fit's log-likelihoods, by the names of their metrics.
        chain_tests: The outcome for each pair that was a candidate for a chain.
        findings: What the rows say against the draft, or None if it was not tested.
    """

    iteration: int
    graph: Graph
    score: float | None = None
    fit_metrics: dict[str, float] = field(default_factory=dict)
    chain_tests: dict[Pair, ChainTest] = field(default_factory=dict)
    findings: Sequence[Finding] | None = None

    def is_better_than(self, other: "ScoredDraft") -> bool:
        """Return whether this draft has the higher score. Any score is better than none."""
        return self.score is not None and (other.score is None or self.score > other.score)


class Agent:
    """An `Agent` holds the draft and the parts that work on it. A part that the parameters switch off is None.

    Args:
        dataset: The table or series, with any images.
        prior: The prior, which gives the tables and the constraints.
        parameters: The parameters, which choose the parts.
        context: The run's seed, LLM and trainer.
        attempts: The number of attempts at each question to the LLM. An attempt has two tries.

    Attributes:
        reasons: The LLM's reason for each edge that it has proposed, those of the latest iteration first.
        asked_pairs: The pairs that the LLM was asked about in the latest iteration.
    """

    def __init__(
        self, dataset: Dataset, prior: Prior | None, parameters: CmaParameters, context: Context, attempts: int
    ) -> None:
        self._parameters = parameters
        self._services = context.services
        is_series = dataset.design.steps is not None
        with_chains = parameters.chains != "none" and parameters.fit != "none" and not is_series

        self.draft = _start_draft(dataset, prior, parameters)
        has_tables = parameters.local_phase and prior is not None and not prior.is_only_constraints
        self.tables = ActionTables(prior if has_tables else None)
        self._local_phase = LocalPhase(self.tables, parameters, context.seed)
        self.lags = SeriesLags(parameters, Constraints(prior, dataset.names), context) if is_series else None

        self.questioner: Questioner | None = None
        self.global_phase: GlobalPhase | None = None
        if parameters.global_phase:
            chat, topic = context.services.llm()
            self.questioner = Questioner(chat, attempts)
            self.questioner.counts["llm_invented_names"] = 0
            briefing = Briefing(topic, repeat=context.seed, anonymise=False)
            self.global_phase = GlobalPhase(self.questioner, briefing, parameters.per_node, with_chains)

        self.scorer = _make_scorer(dataset, parameters, context, self.lags)
        self.beliefs = EdgeBeliefs(self.tables, prior, parameters, context)
        self.chain_selector: ChainSelector | None = None
        if with_chains and self.scorer:
            self.chain_selector = ChainSelector(self.tables, self.scorer, self.beliefs.is_stated)
        self.reasons: list[Reason] = []

        self._draft_tester = DraftTester(parameters, context) if parameters.findings else None
        self.interview: Interview | None = None
        if parameters.asks_questions:
            self.interview = Interview(prior, parameters.count_questions(len(dataset.variables)), context, attempts)
        self.asked_pairs: list[AskedPair] = []

    def amend(self, iteration: int, memory: str, findings: Sequence[Finding]) -> list[Change]:
        """Amend the draft once, given the last note and findings, and return the changes that were made or refused.

        The edges are amended before the chains, so that a chain must beat the best that edges can do.
        """
        proposals = []
        if self.global_phase:
            doubtful_pairs = self.chain_selector.find_doubtful_pairs(self.draft) if self.chain_selector else []
            proposals = self.global_phase.ask_for_proposals(self.draft, iteration, memory, doubtful_pairs, findings)
        self.beliefs.record_proposals(proposals, self.draft)
        new_reasons = [
            Reason(*proposal.wanted, proposal.reason, proposal.reasoning) for proposal in proposals if proposal.wanted
        ]
        self.beliefs.record_findings(findings)
        if self.interview and iteration:
            self.asked_pairs = self.interview.ask(findings, self.beliefs.estimate_edge_probabilities())
            self.beliefs.record_answers(self.asked_pairs)
            new_reasons += self.interview.reasons
        self.reasons = new_reasons + self.reasons

        edge_proposals = [proposal for proposal in proposals if not proposal.is_association]
        changes = self._amend_edges(iteration, edge_proposals)
        if self.chain_selector:
            self.chain_selector.record_proposals(proposals)
            changes += self.chain_selector.amend(self.draft)
        return changes

    def _amend_edges(self, iteration: int, proposals: list[Proposal]) -> list[Change]:
        if iteration == 0:
            # The first hypothesis is the global phase's, or else the local phase's, and the data have no say in it.
            if self.global_phase:
                return apply_proposals(proposals, self.draft)
            return list(self._local_phase.amend(self.draft, iteration))
        if self._parameters.decide == "weigh":
            proposed_moves = _find_proposed_moves(proposals, self.draft)
            return list(amend_by_weighing(self.draft, self.beliefs, self.scorer, self._local_phase, proposed_moves))
        if self._parameters.verify and self.scorer:
            return self._amend_edges_with_verification(iteration, proposals, self.scorer)
        changes = apply_proposals(proposals, self.draft)
        changes += self._local_phase.amend(self.draft, iteration)
        return changes

    def _amend_edges_with_verification(
        self, iteration: int, proposals: list[Proposal], scorer: GraphScorer
    ) -> list[Change]:
        """Amend the edges of images without the data, which cannot verify them, and then verify all others."""
        images = set(self.draft.sinks)
        image_proposals = [proposal for proposal in proposals if images.intersection(proposal.pair)]
        image_pairs = [pair for pair in combinations(self.draft.parents, 2) if images.intersection(pair)]
        changes = apply_proposals(image_proposals, self.draft)
        changes += self._local_phase.amend(self.draft, iteration, image_pairs)

        column_proposals = [proposal for proposal in proposals if images.isdisjoint(proposal.pair)]
        proposed_moves = _find_proposed_moves(column_proposals, self.draft)
        changes += amend_by_verification(self.draft, scorer, self._local_phase, proposed_moves, self._parameters.margin)
        return changes

    def score_draft(self, iteration: int) -> ScoredDraft:
        """Fit the draft and score it, and find what the rows say against it."""
        scored = self._fit_draft(iteration)
        if self._draft_tester is None:
            return scored
        return replace(scored, findings=self._draft_tester.find(scored.graph))

    def _fit_draft(self, iteration: int) -> ScoredDraft:
        """Fit the draft, and score it by its held-out log-likelihood. With `verify`, that is cross-validated."""
        graph = self.draft.to_graph()
        fit = self.scorer.try_fit(graph) if self.scorer else None
        if self.scorer is None or fit is None:
            return ScoredDraft(iteration, graph)
        log_likelihoods = fit.compute_likelihoods()
        fit_metrics = {name: log_likelihoods[name] for name in ("log_likelihood", "training_log_likelihood")}
        score: float | None = fit_metrics["log_likelihood"]
        if self._parameters.verify:
            score = self.scorer.cross_validate_graph(self.draft.parents, self.draft.chains)
            if score is not None:
                fit_metrics["cross_validated_log_likelihood"] = score
        chain_tests = self.chain_selector.tests if self.chain_selector else {}
        return ScoredDraft(iteration, graph, score, fit_metrics, chain_tests)

    def compute_costs(self) -> dict[str, float]:
        """Return the metrics of the LLM calls and the trainings so far."""
        costs: dict[str, float] = {}
        if questioner := self.merge_questioners():
            costs |= questioner.get_metrics()
        if self.interview:
            costs |= self.interview.get_metrics()
        if self.scorer:
            costs |= self.scorer.compute_costs()
        return costs

    def merge_questioners(self) -> Questioner | None:
        """Return the record of the global phase's calls and then of the direct questions, or None without an LLM."""
        questioners = [self.questioner] if self.questioner else []
        if self.interview:
            questioners.append(self.interview.questioner)
        if not questioners:
            return None
        chat, _ = self._services.llm()
        return Questioner.merge(chat, questioners)


def _start_draft(dataset: Dataset, prior: Prior | None, parameters: CmaParameters) -> Draft:
    """Return a draft that has only the required edges. An image may cause something only with `decide: weigh`."""
    required = prior.constrained("required") if prior else []
    forbidden = prior.constrained("forbidden") if prior else []
    sinks = () if parameters.decide == "weigh" else tuple(dataset.images)
    draft_class = Draft if dataset.design.steps is None else SummaryDraft
    return draft_class(dataset.variables, required, forbidden, sinks)


def _make_scorer(
    dataset: Dataset, parameters: CmaParameters, context: Context, lags: SeriesLags | None
) -> GraphScorer | None:
    if parameters.fit == "none":
        return None
    if lags:
        return SeriesGraphScorer(lags, parameters, context)
    scorer_class = ImageGraphScorer if parameters.decide == "weigh" and dataset.images else GraphScorer
    return scorer_class(
        dataset, parameters.build_training_settings(), parameters.folds, context.seed, context.services.trainer
    )


def _find_proposed_moves(proposals: Iterable[Proposal], draft: Draft) -> dict[Move, str]:
    """Return the move of each proposal that would change the draft, with the LLM's reason for it."""
    proposed_moves = {}
    for proposal in proposals:
        if move := proposal.find_move(draft):
            proposed_moves[move] = proposal.reason
    return proposed_moves
