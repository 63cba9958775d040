"""The commands and their arguments."""

from argparse import ArgumentParser
from pathlib import Path
from typing import NoReturn

from sweeps.cli.parser import shared as groups
from sweeps.cli.parser.shared import GRAPH, TRIAL

_GRAPH_FORMATS = ("csv", "matrix", "json", "graphml", "dot", "tetrad", "bif", "gml", "dagitty")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="causal-sweeps", description="Repeatable causal discovery experiments.", allow_abbrev=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, workspace: bool = True) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=(module, "list_builtins" if name == "list" else name))
        if workspace:
            groups.add_workspace(added)
        return added

    def settings(added: ArgumentParser, example: str) -> None:
        added.add_argument("--set", action="append", default=[], metavar="K=V", help=f"a parameter, such as {example}")
        added.add_argument("--seed", type=int, default=0, help="default: 0")

    init = command("init", "starting", "write a commented first spec for a table", workspace=False)
    groups.add_table_file(init)
    groups.add_tiers(init)
    init.add_argument("--graph", help=f"the truth, if known: {GRAPH}")
    init.add_argument("--prior", metavar="FILE", type=Path, help="cause,effect[,probability][,constraint]")
    init.add_argument("--out", metavar="FILE", type=Path, help="default: the table's name, with .yaml")

    plan = command("plan", "running", "check a spec, its data and its priors, and count its trials and LLM calls")
    groups.add_spec(plan, runs=False)

    run = command("run", "running", "run or resume a sweep")
    tune = command("tune", "tuning", "search a method's parameters with Optuna, or resume the search")
    for added in (run, tune):
        groups.add_spec(added, runs=True)
        added.add_argument("--address", metavar="A", help="join this Ray cluster (default: start a private one)")
        added.add_argument("--cpus", type=int, metavar="N", help="the most to use (default: all)")
        groups.add_tracking(added)
    groups.add_retry(run)

    submit = command("submit", "jobs", "send a sweep or a search to a cluster, as a Ray job", workspace=False)
    groups.add_spec(submit, runs=True)
    groups.add_job_options(submit)
    groups.add_tracking(submit)
    groups.add_job_commands(command("job", "jobs", "list, follow, stop, resume or fetch those", workspace=False))

    sync = command("sync", "running", "copy to MLflow what it lacks, of one sweep or of all")
    sync.add_argument("name", metavar="NAME", nargs="?")
    groups.add_tracking(sync)

    status = command("status", "stored", "progress of every sweep, or of one with its scores and failures")
    status.add_argument("name", metavar="NAME", nargs="?")

    show = command("show", "stored", "one trial in full, as JSON")
    show.add_argument("trial", metavar="TRIAL", help=TRIAL)
    show.add_argument("--transcript", action="store_true", help="add the LLM's prompts and replies")

    rerun = command("rerun", "stored", "run one trial again in this process, for a debugger; stores nothing")
    rerun.add_argument("trial", metavar="TRIAL", help=TRIAL)

    results = command("results", "stored", "one row per trial of a sweep")
    results.add_argument("name", metavar="NAME")
    results.add_argument("--format", choices=["csv", "json", "parquet"], default="csv")

    report = command("report", "reports", "a page, tables and figures of a sweep, which may still be running")
    report.add_argument("name", metavar="NAME")
    report.add_argument("--out", metavar="DIR", type=Path, help="default: reports/NAME in the workspace")
    report.add_argument("--metric", help="what to rank, compare and draw (default: f1)")

    compare = command("compare", "reports", "test two sweeps against each other, seed by seed")
    compare.add_argument("first", metavar="A", help="a sweep's name")
    compare.add_argument("second", metavar="B", help="another's")
    compare.add_argument("--metric", default="f1", help="default: f1")
    compare.add_argument("--other-workspace", metavar="DIR", help="B's, if that is not A's")
    compare.add_argument("--out", metavar="DIR", type=Path, help="also write it as a report")

    ui = command("ui", "ui", "serve the MLflow UI for a workspace")
    ui.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine can reach")
    explanation = "a name that browsers reach it by, beside this machine's own"
    ui.add_argument("--allowed-host", action="append", default=[], metavar="NAME", help=explanation)
    ui.add_argument("--port", type=int, help="default: 5000, or a free one if that is taken")

    consensus = command(
        "consensus", "consensus", "one graph from several sources' edge lists, as JSON", workspace=False
    )
    consensus.add_argument("sources", nargs="+", metavar="GRAPH", help="a graph file for each person or source")
    consensus.add_argument("--at-least", type=int, metavar="K", help="the votes that an edge needs; default: over half")
    consensus.add_argument("--published", metavar="DATE", help="default: today, or the earliest date of a source")
    consensus.add_argument("--title", help="what its publication calls it")
    consensus.add_argument("--domain", help="its field, for an LLM's prompts")
    consensus.add_argument("--out", metavar="FILE", type=Path, help="default: stdout")

    audit = command("audit", "audit", "a graph's statistics, and whether LLMs have memorised it")
    audit.add_argument("graph", metavar="GRAPH", help=GRAPH)
    groups.add_llm(audit, "a model to test")
    audit.add_argument("--published", metavar="DATE", help="when it first became public (default: as in its file)")
    audit.add_argument("--title", help="what its publication calls it (default: as in its file, or the file's name)")
    audit.add_argument("--seeds", type=int, default=3, metavar="N", help="36 calls to each model per seed; default: 3")

    groups.add_cache_commands(command("cache", "cache", "export or import LLM replies", workspace=False))

    discover = command("discover", "discovering", "find one graph in one table, as CSV")
    groups.add_table(discover, ["error", "drop", "impute", "testwise"])
    groups.add_design(discover)
    discover.add_argument("--method", metavar="M", help="default: calibrated")
    groups.add_tiers(discover)
    settings(discover, "penalty=2, or pc's test=kci")
    explanation = (
        "cause,effect[,probability][,constraint], Tetrad's knowledge, or `bundled` for a catalogue table's own; "
        "several are combined"
    )
    discover.add_argument("--prior", action="append", default=[], metavar="FILE", type=Path, help=explanation)
    groups.add_llm(discover, "ask it for the prior, or give it to cma")
    explanation = "how, such as strategy=pairwise or prompt=FILE; or calibrated's expert=me and questions=10"
    discover.add_argument("--ask", action="append", default=[], metavar="K=V", help=explanation)
    explanation = "processes for its tests, resamples or restarts; the result is the same (default: 1)"
    discover.add_argument("--cpus", type=int, default=1, metavar="N", help=explanation)
    discover.add_argument("--suggest", action="store_true", help="say which variable to set in the next experiment")
    discover.add_argument(
        "--out", metavar="DIR", type=Path, help="also write its picture and its files, such as cma's model"
    )
    discover.add_argument("--format", choices=_GRAPH_FORMATS, default="csv", help="default: csv, an edge list")

    check = command("check", "answers", "test whether a graph fits a table", workspace=False)
    effect = command("effect", "answers", "the effect of one column on another, with an interval", workspace=False)
    groups.add_answer_arguments(check, effect)
    settings(check, "alpha=0.01")
    settings(effect, "the method's test=kci, or level=0.9")

    fit = command("fit", "models", "fit a deep SCM to a table; prints each node's likelihood", workspace=False)
    groups.add_model_arguments(
        fit, command("counterfactual", "models", "what a table's rows would have been; prints effects")
    )
    settings(fit, "epochs=100")

    convert = command("convert", "standalone", "write a graph in another format", workspace=False)
    convert.add_argument("graph", metavar="GRAPH", help=GRAPH)
    convert.add_argument("--to", choices=_GRAPH_FORMATS, required=True)

    score = command("score", "standalone", "score a graph against the truth, as JSON", workspace=False)
    score.add_argument("graph", metavar="GRAPH", help=GRAPH)
    score.add_argument("--truth", metavar="GRAPH", required=True, help=GRAPH)
    score.add_argument("--complete", action="store_true", help="take a partial truth as complete, as in simulated data")

    simulate = command("simulate", "standalone", "simulate a table from a DAG, as CSV", workspace=False)
    simulate.add_argument("graph", metavar="GRAPH", help=f"a built-in SCM's name, {GRAPH}")
    simulate.add_argument("--images", metavar="DIR", type=Path, help="where an SCM's synthetic images go")
    settings(simulate, "mechanism=mlp or noise.sd=0.5")
    for reads_graphs in (consensus, audit, convert, score, simulate):
        groups.add_encoding(reads_graphs)

    prompts = command("prompts", "listing", "the default prompts, as a file of templates to edit", workspace=False)
    prompts.add_argument("strategy", nargs="?", choices=["bfs", "pairwise", "triplet", "probabilities", "cma"])

    command("schema", "starting", "the JSON Schema of specs, for an editor", workspace=False)

    fetch = command("fetch", "fetching", "download data sets of the catalogue ahead of time", workspace=False)
    fetch.add_argument("names", metavar="NAME", nargs="*", help="names from `list datasets`; default: all")

    listing = command("list", "listing", "what is built in", workspace=False)
    listing.add_argument("what", choices=["datasets", "graphs", "scms", "methods", "presets"])
    return parser
