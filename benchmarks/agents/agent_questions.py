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
from functools import partial
from typing import Any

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
_ASKING_BASELINE = "`calibrated` with `ask`, and as many questions"
_DEFAULT_FIT = "`cma` with deep SCMs"
_ABLATIONS: dict[str, dict[str, Any]] = {
    "`cma`, `findings: false`": {"findings": False},
    "`cma`, `questions: 0`": {"questions": 0},
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=48, help="each seed takes the next graph and mechanism")
    parser.add_argument("--deep-seeds", type=int, default=6, help="how many of them also run at the default `fit`")


def run(first_seed: int, seeds: int, deep_seeds: int) -> Iterator[Table]:
    """Compare the agent with `calibrated`, with its own ablations, and under other LLMs."""
    with open_pool() as pool:
        score_case = partial(_score_case, first_seed + deep_seeds)
        cases = pool.map(score_case, range(first_seed, first_seed + seeds), chunksize=1)
    scores = pd.concat(cases, names=["case", "name"], keys=range(seeds)).swaplevel()
    methods = [_BASELINE, *_ABLATIONS, _AGENT, _ASKING_BASELINE]
    if deep_seeds:
        methods.append(_DEFAULT_FIT)
    yield _summarise(scores, methods, "method", "The agent has `fit: linear`, unless the row says otherwise.")
    llms = [name for name in cases[0].index if name not in methods]
    yield _summarise(
        scores, llms, "the LLM's direct answers", "This is `cma` with other LLMs, which have the same draft."
    )


def _score_case(end_of_deep_seeds: int, seed: int) -> pd.DataFrame:
    """Return the F1 and the number of questions of each run on one data set."""
    graph, mechanism = CASES[seed % len(CASES)]
    truth = load_graph(graph).graph.as_complete()
    dataset = simulate_dataset(truth, seed, mechanism=mechanism)
    prior = _DRAFTER.draw(truth, seed)
    expert = _ANSWERER.draw(truth, seed)
    draft = set(prior.stated(1))
    answers = set(expert.stated(1))
    llm = SimulatedLlm(draft, tables=draft, answers=answers)
    other_llms = {
        "are at chance": SimulatedLlm(draft, draft, answers=set(_GUESSER.draw(truth, seed).stated(1))),
        "repeat its draft": SimulatedLlm(draft, draft, answers=draft),
        "say what the finding suggests": SimulatedLlm(draft, draft, answers=draft, agrees_with_findings=True),
        "are 85% right, and so are its tables": SimulatedLlm(draft, tables=answers, answers=answers),
    }

    work: dict[str, Any] = {}
    results = {_BASELINE: run_calibrated(prior, dataset, seed, work)}
    for name, settings in _ABLATIONS.items():
        results[name] = run_agent(llm, dataset, seed, work, fit="linear", **settings)
    results[_AGENT] = run_agent(llm, dataset, seed, work, fit="linear")
    questions = int(results[_AGENT].metrics["questions"])
    results[_ASKING_BASELINE] = run_calibrated(prior, dataset, seed, work, expert, questions)
    if seed < end_of_deep_seeds:
        results[_DEFAULT_FIT] = run_agent(llm, dataset, seed, work)
    for name, other_llm in other_llms.items():
        results[name] = run_agent(other_llm, dataset, seed, work, fit="linear")
    return _score_results(results, truth)


def _score_results(results: Mapping[str, Result], truth: Graph) -> pd.DataFrame:
    f1 = {name: score(result.graph, truth).values["f1"] for name, result in results.items()}
    questions = {name: result.metrics.get("questions", 0) for name, result in results.items()}
    return pd.DataFrame({"f1": f1, "questions": questions})


def _summarise(scores: pd.DataFrame, names: list[str], heading: str, caption: str) -> Table:
    table = Table([heading, "data sets", "F1", f"lead over {_BASELINE}", "pairs asked about, of 55"], caption)
    for name in names:
        runs = scores.xs(name)
        lead = estimate_mean(list((runs.f1 - scores.xs(_BASELINE).f1).dropna()))
        interval = "" if lead.half_width is None else f" ± {lead.half_width:.3f}"
        shown_lead = "" if name == _BASELINE else f"{lead.mean:+.3f}{interval}"
        table.add_row(name, len(runs), f"{runs.f1.mean():.3f}", shown_lead, f"{runs.questions.mean():.0f}")
    return table
