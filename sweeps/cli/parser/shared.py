"""Arguments that several commands share, and the commands that have commands of their own."""

from argparse import ArgumentParser
from pathlib import Path

SPEC = "a spec file, or a preset's name"
TRIAL = "a trial's key, or the start of it"
GRAPH = "a built-in graph's name, or a graph file"
_JOB_COMMANDS = {
    "list": "every submitted sweep, with its progress",
    "follow": "show a sweep's output until it ends; Ctrl-C leaves it running",
    "stop": "stop a sweep, and keep what it has done",
    "resume": "take up a sweep as it was last submitted",
    "fetch": "copy a sweep's workspace to this machine; it may still be running",
}


def add_workspace(added: ArgumentParser) -> None:
    added.add_argument("--workspace", metavar="DIR", help="default: $CAUSAL_SWEEPS_WORKSPACE, else ./.causal-sweeps")


def add_llm(added: ArgumentParser, purpose: str, offline: bool = True) -> None:
    explanation = f"{purpose}: a LiteLLM model's name, or a YAML file of settings"
    added.add_argument("--llm", action="append", default=[], metavar="MODEL|FILE", help=explanation)
    if offline:
        added.add_argument("--offline", action="store_true", help="use only cached LLM replies")


def add_spec(added: ArgumentParser, runs: bool) -> None:
    added.add_argument("spec", metavar="SPEC", help=SPEC)
    added.add_argument("--data", metavar="DIR", help="a second folder to find the spec's files in")
    add_llm(added, "in place of the spec's LLMs", offline=runs)


def add_table_file(added: ArgumentParser) -> None:
    explanation = "a CSV, TSV, xlsx or Parquet file, or a name from `list datasets`"
    added.add_argument("table", metavar="TABLE", type=Path, help=explanation)
    added.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' where the table is ambiguous")
    added.add_argument("--sheet", help="the sheet of an xlsx workbook")
    add_encoding(added)


def add_encoding(added: ArgumentParser) -> None:
    added.add_argument("--encoding", help="of the files that are not Unicode, such as windows-1250 or mac-roman")


def add_table(added: ArgumentParser, gaps: list[str], chooses_columns: bool = True) -> None:
    add_table_file(added)
    if chooses_columns:
        added.add_argument(
            "--variables", metavar="FILE", type=Path, help="YAML with domain, descriptions, types, tiers"
        )
        added.add_argument("--exclude", action="append", default=[], metavar="COLUMN", help="a column to leave out")
    explanation = "a .npy or .npz file, or a folder of the pictures that the column NODE names"
    added.add_argument("--images", action="append", default=[], metavar="NODE=PATH", help=explanation)
    added.add_argument("--missing", choices=gaps, default="error", help="default: error")


def add_design(added: ArgumentParser) -> None:
    added.add_argument("--time", metavar="COLUMN", help="it orders a time series; `rows` for the table's own order")
    added.add_argument("--group", metavar="COLUMN", help="it separates series, sites or batches")
    added.add_argument("--intervened", metavar="COLUMN", help="it names the variable set in each row; several as a+b")


def add_tiers(added: ArgumentParser) -> None:
    explanation = "columns that no later tier causes, as in --tier age,sex --tier '*', where * is all the others"
    added.add_argument("--tier", action="append", default=[], metavar="A,B", help=explanation)


def add_answer_arguments(check: ArgumentParser, effect: ArgumentParser) -> None:
    for added in (check, effect):
        add_table_file(added)
        added.add_argument("--graph", required=added is check, help=GRAPH)
        added.add_argument("--variables", metavar="FILE", type=Path, help="YAML with types, and tiers for a method")
        added.add_argument("--exclude", action="append", default=[], metavar="COLUMN", help="a column to leave out")
        gaps = ["error", "drop", "impute", "testwise"]
        added.add_argument("--missing", choices=gaps, default="error", help="default: error")
        add_design(added)
        added.add_argument("--format", choices=["text", "json"], default="text", help="default: text")
    effect.add_argument("--of", required=True, metavar="X", help="the cause")
    effect.add_argument("--on", required=True, metavar="Y", help="the outcome")
    effect.add_argument("--method", metavar="M", help="discover the graph, and widen the interval for that")
    effect.add_argument("--prior", action="append", default=[], metavar="FILE", type=Path, help="for the method")
    add_tiers(effect)
    effect.add_argument("--estimator", choices=["doubly_robust", "linear"], help="default: doubly_robust")
    effect.add_argument("--reference", metavar="LEVEL", help="the level of the cause to compare the others with")
    effect.add_argument("--scale", choices=["difference", "ratio", "odds_ratio"], help="default: difference")
    explanation = "use only such rows, as in sex=F or 'age>=65'"
    effect.add_argument("--where", action="append", metavar="CONDITION", help=explanation)
    effect.add_argument("--by", metavar="COLUMN", help="also give the effect for each of its values")
    effect.add_argument(
        "--cluster", metavar="COLUMN", help="it marks rows whose errors are related, such as a school's"
    )


def add_model_arguments(fit: ArgumentParser, counterfactual: ArgumentParser) -> None:
    add_table(fit, ["error", "drop", "impute"])
    fit.add_argument("--graph", required=True, help=f"a model's description, {GRAPH}")
    fit.add_argument("--out", metavar="FILE", type=Path, required=True, help="where to save the model")
    fit.add_argument("--plots", metavar="DIR", type=Path, help="draw the losses, and samples beside the data")
    explanation = "for edges of unknown direction: guess directions, or take it that neither end causes the other"
    fit.add_argument("--undirected", choices=["chain", "orient"], help=explanation)
    fit.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    counterfactual.add_argument("model", metavar="MODEL", help=f"a saved model, or {TRIAL}")
    add_table(counterfactual, ["error", "drop"], chooses_columns=False)
    explanation = "such as sex=F, or age+=5 or dose*=2 for a change from each row's own value"
    counterfactual.add_argument("--do", action="append", required=True, metavar="NODE=VALUE", help=explanation)
    counterfactual.add_argument("--where", action="append", default=[], metavar="COLUMN=VALUE", help="only these rows")
    counterfactual.add_argument("--out", metavar="DIR", type=Path, help="write the counterfactual rows and plots")
    explanation = "times to refit the model to half of TABLE, for intervals; 0 for none (default: 20)"
    counterfactual.add_argument("--refits", type=int, default=20, metavar="N", help=explanation)
    counterfactual.add_argument("--seed", type=int, default=0, help="for categories, counts and refits; default: 0")


def add_cache_commands(cache: ArgumentParser) -> None:
    actions = cache.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in (("export", "write LLM replies to a new file"), ("import", "add a file's LLM replies")):
        added = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=("cache", f"{name}_cache"))
        added.add_argument("file", metavar="FILE", type=Path, help="JSON lines")
        add_workspace(added)
        if name == "export":
            added.add_argument("--sweep", metavar="NAME", help="only the replies that this sweep rests on")


def add_tracking(added: ArgumentParser) -> None:
    explanation = "an MLflow run for each trial, or only for each configuration (default: as in the spec)"
    added.add_argument("--tracking", choices=["trials", "summaries"], help=explanation)


def add_retry(added: ArgumentParser) -> None:
    added.add_argument("--retry-failed", action="store_true", help="run failed and timed-out trials again")


def add_job_options(added: ArgumentParser, has_workspace: bool = True, starts: bool = True) -> None:
    added.add_argument("--address", metavar="URL", help="Ray's dashboard (default: $RAY_API_SERVER_ADDRESS)")
    if has_workspace:
        explanation = "on the head, and relative to its $CAUSAL_SWEEPS_JOBS or ~/causal-sweeps-jobs (default: NAME)"
        added.add_argument("--workspace", metavar="DIR", help=explanation)
    if starts:
        added.add_argument("--cpus", type=int, metavar="N", help="the most to use (default: all)")
        added.add_argument("--mlflow", metavar="URL", help="an MLflow server, as the head reaches it")
        add_retry(added)


def add_job_commands(job: ArgumentParser) -> None:
    actions = job.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _JOB_COMMANDS.items():
        added = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=("jobs", "list_jobs" if name == "list" else name), offline=False)
        if name != "list":
            added.add_argument("name", metavar="NAME", help="the sweep's")
        add_job_options(added, has_workspace=name in ("resume", "fetch"), starts=name == "resume")
        if name == "fetch":
            added.add_argument("--out", metavar="DIR", help="default: fetched/NAME")
