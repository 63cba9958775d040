"""The agent runs with a simulated LLM, beside `calibrated` with that LLM's draft as its prior. The data come from the
three built-in graphs of 11 nodes, with linear and with MLP mechanisms, and have 1,000 rows. Each lead is a paired
difference in F1, with its 95% interval.

The simulated LLM sees only prompts. It drafts a graph with precision and recall 0.7 and LLM-like errors, and never
proposes a revision. In the 2n(n - 1) questions for the tables it gives all points to what its draft says, so the agent
starts with no more than `calibrated` has. Its answer to a direct question is drawn once for each pair and seed, so
asking again, or in the other order, gains nothing. That answer is right 85% of the time, independently of the draft,
and is otherwise one of the other two.

The gain needs answers that hold something new. The last table has the opposite cases, and an LLM that already gives its
direct answers in the tables. No real LLM was measured.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.agents.simulated_llm import SimulatedLlm, run_agent, run_calibrated
from benchmarks.cases import CASES, simulate_dataset
from benchmarks.measuring import open_pool
from benchmarks.tables import Table
from causal_tasks import Graph, Result, score
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.simulated_expert import SimulatedExpert
from dashboards.statistics.summary import estimate_mean

TITLE = "The agent's questions"

_DRAFTER = SimulatedExpert(precision=0.7, recall=0.7, errors="llm_like")
_ANSWERER = SimulatedExpert(accuracy=0.85)
_GUESSER = SimulatedExpert(accuracy=1 / 3)
_BASELINE = "`calibrated`"
_AGENT = "`cma`"
_WITHOUT_FINDINGS = "`cma`, `findings: false`"
_OTHER_LLMS = ("are at chance", "repeat the draft", "say what the finding suggests", "also fill the tables")


class _Case(NamedTuple):
    """A `_Case` is one data set, and says whether it also gets the further runs and the one with deep SCMs."""

    seed: int
    has_further_runs: bool
    has_deep_run: bool


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=96, help="each seed takes the next graph and mechanism")
    parser.add_argument("--further-seeds", type=int, default=36, help="how many of them get the further runs")
    parser.add_argument("--deep-seeds", type=int, default=48, help="how many of them also run at the default `fit`")


def run(first_seed: int, seeds: int, further_seeds: int, deep_seeds: int) -> Iterator[Table]:
    """Compare the agent with `calibrated`, with its own ablations, and under other LLMs."""
    cases = [_Case(first_seed + number, number < further_seeds, number < deep_seeds) for number in range(seeds)]
    with open_pool() as pool:
        scores = pd.concat(pool.map(_score_case, cases, chunksize=1), keys=range(seeds)).swaplevel()
    names = list(scores.index.unique(0))
    methods = [name for name in names if name not in _OTHER_LLMS]
    yield _summarise(scores, methods, "method", "The agent has `fit: linear`, unless the row says otherwise.")
    if llms := [name for name in names if name in _OTHER_LLMS]:
        yield _summarise(
            scores, llms, "the direct answers", "This is `cma` with other LLMs, which have the same draft."
        )


def _score_case(case: _Case) -> pd.DataFrame:
    """Return the F1 and the number of questions of each run on one data set."""
    seed = case.seed
    graph, mechanism = CASES[seed % len(CASES)]
    truth = load_graph(graph).graph.as_complete()
    dataset = simulate_dataset(truth, seed, mechanism=mechanism)
    prior = _DRAFTER.draw(truth, seed)
    expert = _ANSWERER.draw(truth, seed)
    draft = set(prior.stated(1))
    llm = SimulatedLlm(draft, tables=draft, answers=set(expert.stated(1)))

    work: dict[str, Any] = {}
    results = {
        _BASELINE: run_calibrated(prior, dataset, seed, work),
        _WITHOUT_FINDINGS: run_agent(llm, dataset, seed, work, fit="linear", findings=False),
        _AGENT: run_agent(llm, dataset, seed, work, fit="linear"),
    }
    if case.has_deep_run:
        results["`cma` with deep SCMs"] = run_agent(llm, dataset, seed, work)
    if case.has_further_runs:
        results["`cma`, `questions: 0`"] = run_agent(llm, dataset, seed, work, fit="linear", questions=0)
        budget = max(int(results[_AGENT].metrics["questions"]), 1)
        results["`calibrated` with `ask`, on the same budget"] = run_calibrated(
            prior, dataset, seed, work, expert, budget
        )
        guesses = set(_GUESSER.draw(truth, seed).stated(1))
        other_llms = [
            replace(llm, answers=guesses),
            replace(llm, answers=draft),
            replace(llm, answers=draft, agrees_with_findings=True),
            replace(llm, tables=llm.answers),
        ]
        for name, other_llm in zip(_OTHER_LLMS, other_llms, strict=True):
            results[name] = run_agent(other_llm, dataset, seed, work, fit="linear")
    return _score_results(results, truth)


def _score_results(results: Mapping[str, Result], truth: Graph) -> pd.DataFrame:
    f1 = {name: score(result.graph, truth).values["f1"] for name, result in results.items()}
    questions = {name: result.metrics.get("questions", 0) for name, result in results.items()}
    return pd.DataFrame({"f1": f1, "questions": questions})


def _summarise(scores: pd.DataFrame, names: list[str], heading: str, caption: str) -> Table:
    columns = [heading, "data sets", "F1", f"lead over {_BASELINE}", "lead over no findings", "pairs asked, of 55"]
    table = Table(columns, caption)
    for name in names:
        runs = scores.xs(name)
        leads = [_format_lead(scores, name, rival) for rival in (_BASELINE, _WITHOUT_FINDINGS)]
        table.add_row(name, len(runs), f"{runs.f1.mean():.3f}", *leads, f"{runs.questions.mean():.0f}")
    return table


def _format_lead(scores: pd.DataFrame, name: str, rival: str) -> str:
    """Return the mean lead in F1 on the data sets that both ran on, with its interval."""
    if name in (rival, _BASELINE):
        return ""
    lead = estimate_mean(list((scores.xs(name).f1 - scores.xs(rival).f1).dropna()))
    interval = "" if lead.half_width is None else f" ± {lead.half_width:.3f}"
    return f"{lead.mean:+.3f}{interval}"
