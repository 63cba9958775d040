"""The command `audit` describes a graph, and tests whether LLMs have memorised it."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from causal_tasks.errors import InputError
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.agreement import describe_agreement
from sweeps.cli.printing.output import say, write, write_table

if TYPE_CHECKING:
    from causal_tasks.graphs.reference import ReferenceGraph
    from causal_tasks.llm.settings import Llm

_MAX_NAME_LENGTH = 100


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH", help=options.GRAPH_HELP)
    options.add_llm(parser, "Test this LLM.")
    parser.add_argument(
        "--published",
        metavar="DATE",
        help="Give the date on which the graph first became public. The default is the date in its file.",
    )
    parser.add_argument(
        "--title",
        help="Give the name by which the graph's publication calls it. The default is the title in its file, or else "
        "the file's name.",
    )
    parser.add_argument(
        "--seeds",
        type=int,
        default=3,
        metavar="N",
        help="Repeat the tests with N seeds. Each seed takes 36 calls to each LLM. The default is 3.",
    )
    options.add_offline(parser)
    options.add_encoding(parser)
    options.add_workspace(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.graphs.builtin_graphs import load_graph
    from sweeps.cli.running import run_and_print
    from sweeps.execution.options import RunOptions
    from sweeps.spec.document import load_spec
    from sweeps.spec.llms import read_llm_arguments
    from sweeps.tasks.plan import make_plan

    reference = load_graph(arguments.graph)
    llms = read_llm_arguments(arguments.llm)
    published = arguments.published or reference.published
    if published or llms:
        _check_date(published)
    if not llms:
        _write_statistics(reference, published)
        say("To test whether models have memorised the graph, add --llm MODEL or --llm FILE.")
        return ExitStatus.OK
    plan = make_plan(load_spec(_build_spec(arguments, reference.name, published, llms)))
    _write_statistics(reference, published)
    rows = [
        [name, llm.model, llm.training_cutoff or "unknown", _describe_exposure(llm, published)]
        for name, llm in plan.llms.items()
    ]
    write("\n")
    write_table(["llm", "model", "training cutoff", "could it have seen the graph?"], rows)
    write("\n")
    return run_and_print(plan, RunOptions(offline=arguments.offline), arguments.workspace)


def _check_date(published: str) -> None:
    from causal_tasks.dates import is_date

    if is_date(published):
        return
    received = f"; got {published!r}" if published else ""
    raise InputError(
        "An audit needs the date on which the graph first became public, like 2024, 2024-06 or 2024-06-30. "
        f'Give it with --published, or as "published" in a JSON graph{received}.'
    )


def _build_spec(arguments: Namespace, graph_name: str, published: str, llms: Mapping[str, Any]) -> dict[str, Any]:
    """Return the spec of a sweep that runs every memorisation test, with every control and amount of context."""
    tests = {
        "graph": arguments.graph,
        "title": arguments.title,
        "published": published,
        "control": ["none", "anonymised", "wrong_name"],
        "test": ["M1", "M2", "M3"],
        "context": [0, 0.25, 0.5, 0.75],
    }
    safe_name = "".join(character if character.isprintable() and character != "/" else "_" for character in graph_name)
    name = f"audit-{safe_name}"[:_MAX_NAME_LENGTH].strip()
    return {"name": name, "seeds": arguments.seeds, "llms": llms, "memorisation": [tests]}


def _write_statistics(reference: "ReferenceGraph", published: str | None) -> None:
    from causal_tasks.graphs.statistics import compute_graph_statistics

    statistics = compute_graph_statistics(reference.graph)
    cells = ["cyclic" if value is None else f"{value:g}" for value in statistics.values()]
    write_table(["graph", "published", *statistics], [[reference.name, published or "unknown", *cells]])
    if agreement := describe_agreement(reference):
        write(f"{agreement}\n")


def _describe_exposure(llm: "Llm", published: str) -> str:
    """Return whether the graph could be in the LLM's training data, judged by the two dates."""
    from causal_tasks.dates import is_later

    if llm.training_cutoff is None:
        return "MAYBE: give its `training_cutoff` in the --llm file"
    is_cutoff_later = is_later(llm.training_cutoff, published)
    if is_cutoff_later is None:
        return "MAYBE: the two dates are too close to tell"
    if is_cutoff_later:
        return "YES: its cutoff is later than the graph"
    return "no: its cutoff is earlier than the graph"


COMMAND = Command(
    name="audit",
    summary="Test whether LLMs have memorised a graph.",
    details="An LLM that has memorised a benchmark graph can score well on it without reasoning about causes. Without "
    "--llm, the command prints only the graph's statistics.",
    examples=["audit asia", "audit graph.json --published 2026-03 --llm models.yaml"],
    add_arguments=_add_arguments,
    run=_run,
    resumes=True,
)
