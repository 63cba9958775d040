"""This module runs the loop that asks an expert a batch of questions, updates the estimate, and asks again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.discovery.expert_settings import USER_EXPERT, AskSettings
from causal_tasks.discovery.results.result import Result
from causal_tasks.graphs.graph import Pair
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.llm.prompts.questions import Questioner, run_until_answered
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.calibrated.decision import EstimateUpdater, GraphEstimate
from causal_tasks.methods.calibrated.questions.choice import choose_by_expected_gain
from causal_tasks.methods.calibrated.questions.evidence import Answer, compute_likelihood_ratios
from causal_tasks.methods.calibrated.questions.experts import Expert, LlmExpert, PriorExpert, TerminalExpert
from causal_tasks.priors.constraints import Constraints

# A consultation gives the final estimate, and a result with the metrics, notes, files and reasons of the questions.
Consultation = tuple[GraphEstimate, Result]

_DEFAULT_ANSWERS_FILE = "answers.csv"


def consult_expert(
    initial: GraphEstimate,
    update_estimate: EstimateUpdater,
    constraints: Constraints,
    ask: AskSettings,
    context: Context,
) -> Consultation:
    """Ask the expert, and return the estimate after the answers with a record of the questions.

    Args:
        initial: The estimate from the data and any prior.
        update_estimate: The function that makes that estimate again, under the likelihood ratios of answers.
        constraints: The prior's constraints, which need no asking.
        ask: The settings that say whom to ask, and how much.
        context: The context of the run, which is told of each batch as a step.

    Raises:
        Blocked: If an LLM leaves most questions unanswered.
    """
    question = partial(_ask_in_batches, initial, update_estimate, constraints, ask, context)
    if context.services.expert is not None:
        return question(PriorExpert(context.services.expert))
    if ask.expert == USER_EXPERT:
        return _consult_user(question, ask, context)
    return _consult_llm(question, context)


def _consult_user(question: Callable[[Expert], Consultation], ask: AskSettings, context: Context) -> Consultation:
    path = Path(ask.answers or _DEFAULT_ANSWERS_FILE).expanduser()
    topic = context.services.topic
    descriptions = topic.variables if topic else {}
    is_series = context.dataset.design.steps is not None
    estimate, result = question(TerminalExpert(path, context.dataset.names, descriptions, is_series))
    if path.exists():
        note = f"Your answers are in {path}. Run the same command again to go on from them."
        result = replace(result, notes=[*result.notes, note])
    return estimate, result


def _consult_llm(question: Callable[[Expert], Consultation], context: Context) -> Consultation:
    chat, topic = context.services.llm()

    def attempt(attempts: int) -> tuple[Consultation, Questioner]:
        questioner = Questioner(chat, attempts)
        estimate, result = question(LlmExpert(questioner, Briefing(topic, repeat=0, anonymise=False)))
        metrics = {**result.metrics, **questioner.get_metrics()}
        return (estimate, replace(result, metrics=metrics, transcript=questioner.transcript)), questioner

    return run_until_answered(attempt)


def _ask_in_batches(
    initial: GraphEstimate,
    update_estimate: EstimateUpdater,
    constraints: Constraints,
    ask: AskSettings,
    context: Context,
    expert: Expert,
) -> Consultation:
    """Ask until the budget is spent, nothing is left to gain, or the expert stops."""
    names = context.dataset.names
    is_series = context.dataset.design.steps is not None
    budget = ask.count_questions(len(names))
    batch_size = ask.choose_batch_size(len(names))
    open_pairs = context.stream("questions").permutation(find_open_pairs(constraints, is_series)).tolist()
    answers = _index_by_position(expert.earlier_answers, names)
    # An earlier attempt with an LLM may have reported steps and files of its own.
    context.steps.clear()
    context.files.clear()

    notes = []
    has_stopped = False
    while True:
        # Only the answers decide, and not their order, so a run that is resumed ends as one that never stopped.
        ratios = compute_likelihood_ratios(dict(sorted(answers.items())), initial.edge_probabilities, is_series)
        updated, graphs = update_estimate(ratios)
        estimate = updated if any(answers.values()) else initial
        context.report_iteration(estimate.graph, {"questions": len(answers)}, {})

        unasked = [(a, b) for a, b in open_pairs if (a, b) not in answers and (b, a) not in answers]
        count = min(batch_size, budget - len(answers), len(unasked))
        if has_stopped or count <= 0:
            break
        if ask.choose == "gain":
            candidates = np.array(sorted(unasked))
            chosen = choose_by_expected_gain(estimate.edge_probabilities, graphs, candidates, count, is_series)
        else:
            chosen = unasked[:count]
        if not chosen:
            notes.append(f"After {len(answers):,} questions nothing was left to gain, so no more were asked.")
            break

        # Each pair is put in the order of its names, as a file of answers has it.
        pairs = [(min(names[a], names[b]), max(names[a], names[b])) for a, b in chosen]
        new_answers = expert.ask(pairs)
        if not new_answers:
            break
        answers |= _index_by_position(new_answers, names)
        has_stopped = len(new_answers) < len(pairs)

    metrics = {"questions": len(answers), "unanswered_questions": list(answers.values()).count(None)}
    questions_csv = _format_questions(answers, names, initial.edge_probabilities, estimate.edge_probabilities)
    files = {"questions.csv": questions_csv.encode(errors="replace")}
    return estimate, Result(estimate.graph, metrics=metrics, notes=notes, files=files, reasons=expert.reasons)


def find_open_pairs(constraints: Constraints, is_series: bool) -> np.ndarray:
    """Return, as rows, the pairs in which the constraints leave at least one direction open."""
    is_settled = constraints.required | constraints.forbidden
    if not is_series:
        # In a table, a required edge rules out its reverse.
        is_settled |= constraints.required.T
    return np.argwhere(np.triu(~(is_settled & is_settled.T), 1))


def _index_by_position(answers: Mapping[Pair, Answer], names: Sequence[str]) -> dict[tuple[int, int], Answer]:
    return {(names.index(a), names.index(b)): answer for (a, b), answer in answers.items()}


def _format_questions(
    answers: Mapping[tuple[int, int], Answer], names: Sequence[str], before: np.ndarray, after: np.ndarray
) -> str:
    """Return a CSV table with a row for each direction of each question, and its probability before and after."""
    rows: list[list[object]] = [["question", "cause", "effect", "answer", "before", "after"]]
    for number, ((a, b), answer) in enumerate(answers.items(), start=1):
        for edge, stated in zip([(a, b), (b, a)], answer or ("unknown", "unknown"), strict=True):
            cause, effect = (escape_formula(names[end]) for end in edge)
            rows.append([number, cause, effect, stated, round(before[edge], 4), round(after[edge], 4)])
    return format_csv_rows(rows)
