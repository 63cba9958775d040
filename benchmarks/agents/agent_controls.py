"""The agent meets the controls on real tables of 300 rows or more, with two decoys and three planted effects for each
seed. The bars are those of `calibrated`: at most 10% of the decoys kept, and at least 90% of the planted pairs joined.

The LLM is simulated, and made to be hard on the controls. Its draft and its tables have precision and recall 0.7
against the table's reference graph, and also state the decoys. Asked directly, it gives the reference graph's answer on
every real pair, which earns it trust. But it insists on each decoy, and denies each planted effect.

`calibrated` has the draft as its prior, and so has the agent without an LLM. The agent has `fit: linear`. F1 covers the
real columns. These tables were in view, under other seeds, when the weight of a finding was set.
"""

import argparse
from collections.abc import Iterator
from itertools import chain, product

import pandas as pd

from benchmarks.agents.simulated_llm import SimulatedLlm, run_agent, run_calibrated
from benchmarks.measuring import open_pool
from benchmarks.tables import Table
from causal_tasks import load_table, score
from causal_tasks.evaluation.controls.columns import add_controls
from causal_tasks.evaluation.controls.scores import score_controls
from causal_tasks.priors.simulated_expert import SimulatedExpert

TITLE = "The agent and the controls"

# These tables have few columns and a reference graph that leaves room for the draft's false edges.
# The last two are series.
_TABLES = (
    "auto_mpg",
    "crop_insurance_trial",
    "hiv_incentive_trial",
    "job_search_trial",
    "job_training_trial",
    "sachs",
    "sangiovese",
    "sweden_transport_real5",
    "it_message_queue",
    "it_storm_ingestion",
)
_DRAFTER = SimulatedExpert(precision=0.7, recall=0.7, errors="llm_like")
_METRICS = ["decoys_kept", "planted_found", "f1"]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--tables", nargs="+", default=list(_TABLES))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3)


def run(tables: list[str], first_seed: int, seeds: int) -> Iterator[Table]:
    """Score each method on each table with controls."""
    cases = product(tables, range(first_seed, first_seed + seeds))
    with open_pool() as pool:
        scores = pd.DataFrame(chain.from_iterable(pool.starmap(_score_methods, cases, chunksize=1)))
    yield Table.from_frame(scores.groupby("method", sort=False)[_METRICS].mean(), digits=3)


def _score_methods(name: str, seed: int) -> list[dict[str, object]]:
    """Return a row of scores for each method on one table with one seed's controls."""
    table = load_table(name)
    truth = table.graph
    if truth is None:
        raise ValueError(f"The table {name!r} has no reference graph.")
    controls = add_controls(table.dataset, decoys=2, planted=3, seed=seed)
    dataset = controls.dataset
    prior = controls.state_decoys(_DRAFTER.draw(truth, seed))
    draft = set(prior.stated(0.5))
    llm = SimulatedLlm(draft, tables=draft, answers={*truth.arrows, *controls.decoy_edges})

    work: dict[str, object] = {}
    results = {
        "`calibrated`": run_calibrated(prior, dataset, seed, work),
        "`cma`, `findings: false`": run_agent(llm, dataset, seed, work, fit="linear", findings=False),
        "`cma` without an LLM": run_agent(llm, dataset, seed, work, fit="linear", global_phase=False),
        "`cma`": run_agent(llm, dataset, seed, work, fit="linear"),
    }
    return [
        {
            "method": method,
            "f1": score(controls.remove_from(result.graph), truth).values["f1"],
            **score_controls(result.graph, controls).values,
        }
        for method, result in results.items()
    ]
