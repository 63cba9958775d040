"""The preset `leaderboard` runs every built-in method on the catalogue's real tables, on 1,500 rows from each of 14
published networks, and on 13 standard simulations of 1,000 rows, with 3 seeds. Data sets with the same graph count as
one, and each has the tuned setting that the others of its suite chose. The gap to the best has a paired 95% interval.
Decoys and planted effects were added only to the smaller tables, some of which have under 100 rows. The manual's guide
to the leaderboard explains the rest.

The prior `own` is each table's own, which is model-labelled or holds GPT's recorded answers. Those models may have seen
the reference graphs. The prior `expert` is a simulated expert at precision and recall 0.7. `calibrated` was developed
with these real tables in view, and trained on simulators like ours, so its places are likely to be optimistic.

The benchmark also writes the scores that come with the project. It keeps its trials in the current workspace and reuses
them, so its stamp shows less time than they took.
"""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.tables import Table
from causal_tasks.data.dataset import Dataset
from causal_tasks.records import METHOD_LABEL_COLUMN, TrialRecord
from dashboards.report.standings import build_suite_table
from dashboards.statistics.standings import build_boards
from dashboards.statistics.sweep_view import group_by
from sweeps.execution.options import RunOptions
from sweeps.execution.runner import run_plan
from sweeps.spec.document import load_spec
from sweeps.spec.recipes import DataRecipe
from sweeps.storage.leaderboard.joining import join_scores
from sweeps.storage.leaderboard.published import Published, write_published
from sweeps.storage.leaderboard.rows import build_score_rows, compute_data_key
from sweeps.storage.leaderboard.versions import compute_fingerprint, describe_scoring
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan, make_plan

TITLE = "Leaderboard"


def run() -> Iterator[Table]:
    """Run the preset, publish its scores, and yield the standings in each suite."""
    plan = make_plan(load_spec("leaderboard"))
    workspace = Workspace.from_folder(None)
    records = run_plan(plan, workspace, RunOptions()).records
    published = build_published(plan, records, workspace)
    write_published(published)

    boards = build_boards(join_scores(published))
    for suite, suite_boards in group_by(boards, lambda board: board.suite).items():
        standings = build_suite_table(suite_boards, suite)
        for title, rows in standings.parts.items():
            yield Table(standings.header, f"{title}:", rows=list(rows))

    hours = sum(record.outcome.metrics.get("cpu_seconds", 0) for record in records) / 3600
    failures = sum(record.outcome.status != "ok" for record in records)
    yield Table(
        ["trials", "without a graph", "CPU hours of the others"], rows=[[f"{len(records):,}", failures, f"{hours:.1f}"]]
    )


def build_published(plan: Plan, records: Sequence[TrialRecord], workspace: Workspace) -> Published:
    """Return the scores of a finished sweep, with the versions of all that they depend on."""
    with Ledger(workspace) as ledger:
        _, details = ledger.read_spec(plan.name)
    # Every commit changes the hash of the project's own source. The fingerprints say what changed in it.
    software = {name: version for name, version in details["software"].items() if not name.startswith("causal-sweeps")}
    methods = {trial.labels.parameters.get(METHOD_LABEL_COLUMN, trial.method): trial.method for trial in plan.trials}
    recipes = {trial.data.key: trial.data for trial in plan.trials}.values()
    return Published(
        rows=build_score_rows(records, plan.trials),
        suites={compute_data_key(recipe): _name_suite(recipe, plan.tables) for recipe in recipes},
        methods=methods,
        fingerprints={method: compute_fingerprint(method) for method in dict.fromkeys(methods.values())},
        scoring=describe_scoring(),
        software=software,
    )


def _name_suite(recipe: DataRecipe, tables: Mapping[str, Dataset]) -> str:
    """Name the suite of a data set. Suites follow what methods can take, so that few lack a data set of their suite."""
    if recipe.network:
        return "categorical networks"
    if recipe.simulation:
        return "linear simulations" if recipe.simulation.mechanism == "linear" else "nonlinear simulations"
    table = tables[str(recipe.table)]
    if table.levels or set(table.design.keys) - {"time"}:
        return "real tables with categories, experiments or gaps"
    return "real time series" if table.design.keys else "real tables of numbers"
