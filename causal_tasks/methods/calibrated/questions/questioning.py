"""Asking, updating and asking again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.discovery.expert_settings import ME, Ask
from causal_tasks.discovery.results.result import Result
from causal_tasks.io.cells import escape_formula, format_csv_rows
from causal_tasks.llm.prompts.questions import Questioner, run_until_answered
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.methods.calibrated.decision import Found, Revision
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.questions.choice import by_expected_gain
from causal_tasks.methods.calibrated.questions.evidence import Answer, likelihood_ratios
from causal_tasks.methods.calibrated.questions.experts import Expert, LlmExpert, PriorExpert, TerminalExpert


def with_questions(
    first: Found, revise: Revision, witness: Witness, ask: Ask, context: Context
) -> tuple[Found, Result]:
    """What is found once the expert has been asked, and the metrics, notes, files and reasons of asking.

    Args:
        first: From the data and any prior.
        revise: Gives that again, under the likelihood ratios of answers.
        witness: Of the prior, whose constraints need no asking.
        ask: Whom to ask, and how much.
        context: It is told of each batch as a step.

    Raises:
        Blocked: If an LLM leaves most questions unanswered.
    """
    services, dataset = context.services, context.dataset
    run = partial(_questioned, first, revise, witness, ask, context)
    if services.expert is not None:
        return run(PriorExpert(services.expert))
    if ask.expert == ME:
        path, described = (
            Path(ask.answers or "answers.csv").expanduser(),
            services.topic.variables if services.topic else {},
        )
        found, result = run(TerminalExpert(path, dataset.names, described, dataset.design.steps is not None))
        saved = [f"Your answers are in {path}. The same command goes on from them."] * path.exists()
        return found, replace(result, notes=[*result.notes, *saved])
    chat, topic = services.llm()

    def attempt(attempts: int) -> tuple[tuple[Found, Result], Questioner]:
        found, result = run(LlmExpert(questioner := Questioner(chat, attempts), Briefing(topic, 0, False)))
        metrics = {**result.metrics, **questioner.metrics()}
        return (found, replace(result, metrics=metrics, transcript=questioner.transcript)), questioner

    return run_until_answered(attempt)


def _questioned(
    first: Found, revise: Revision, witness: Witness, ask: Ask, context: Context, expert: Expert
) -> tuple[Found, Result]:
    names, is_series = context.dataset.names, context.dataset.design.steps is not None
    budget, batch, at = ask.budget(len(names)), ask.batch_size(len(names)), {name: n for n, name in enumerate(names)}
    answers = {(at[a], at[b]): answer for (a, b), answer in expert.earlier.items()}
    is_fixed = (
        witness.constraints.required
        | witness.constraints.forbidden
        | (witness.constraints.required.T & (not is_series))
    )
    every = context.stream("questions").permutation(np.argwhere(np.triu(~(is_fixed & is_fixed.T), 1))).tolist()
    context.steps.clear()
    context.files.clear()
    notes, has_stopped = [], False
    while True:
        # Only the answers decide, and not their order, so a run that is resumed ends as one that never stopped.
        revised, graphs = revise(likelihood_ratios(dict(sorted(answers.items())), first.chances, is_series))
        found = revised if any(answers.values()) else first
        context.report_iteration(found.graph, {"questions": len(answers)}, {})
        left = [(a, b) for a, b in every if (a, b) not in answers and (b, a) not in answers]
        if has_stopped or not (count := min(batch, budget - len(answers), len(left))) > 0:
            break
        chosen = left[:count]
        if ask.choose == "gain":
            chosen = by_expected_gain(found.chances, graphs, np.array(sorted(left)), count, is_series)
        if not chosen:
            notes.append(f"After {len(answers):,} questions nothing was left to gain.")
        # In the names' order, as a file of answers has them.
        pairs = [(min(both), max(both)) for both in ((names[a], names[b]) for a, b in chosen)]
        if not pairs or not (given := expert.ask(pairs)):
            break
        answers |= {(at[a], at[b]): answer for (a, b), answer in given.items()}
        has_stopped = len(given) < len(pairs)
    metrics = {"questions": len(answers), "unanswered_questions": list(answers.values()).count(None)}
    files = {"questions.csv": _questions_csv(answers, names, first.chances, found.chances)}
    return found, Result(found.graph, metrics=metrics, notes=notes, files=files, reasons=expert.reasons)


def _questions_csv(answers: dict[tuple[int, int], Answer], names: Sequence[str], *chances: np.ndarray) -> bytes:
    rows = [
        [number, *(escape_formula(names[end]) for end in edge), share, *(round(each[edge], 4) for each in chances)]
        for number, (pair, answer) in enumerate(answers.items(), 1)
        for edge, share in zip((pair, pair[::-1]), answer or ("unknown", "unknown"), strict=True)
    ]
    return format_csv_rows([["question", "cause", "effect", "answer", "before", "after"], *rows]).encode(
        errors="replace"
    )
