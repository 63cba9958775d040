"""The command `consensus` merges several sources' graphs by a vote on each edge."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError, quote_names
from sweeps.cli.arguments import options
from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.agreement import describe_agreement
from sweeps.cli.printing.output import format_command, say, write

if TYPE_CHECKING:
    from causal_tasks.graphs.reference import ReferenceGraph


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="GRAPH", help="Give a graph file for each person or source.")
    parser.add_argument(
        "--at-least",
        type=int,
        metavar="K",
        help="Keep the edges that have at least K votes. By default, an edge needs more than half of the sources.",
    )
    parser.add_argument(
        "--published",
        metavar="DATE",
        help="Record this date of publication. The default is today, or the earliest date that a source has.",
    )
    parser.add_argument("--title", help="Record the name by which the graph's publication calls it.")
    parser.add_argument("--domain", help="Record the graph's field of study, for use in an LLM's prompts.")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="Write the graph to this .json file, and not to standard output."
    )
    options.add_encoding(parser)


def _run(arguments: Namespace) -> int:
    from causal_tasks.graphs.builtin_graphs import load_graph
    from causal_tasks.graphs.consensus import build_consensus
    from causal_tasks.graphs.files import format_graph_file
    from causal_tasks.io.text import write_bytes

    _check_arguments(arguments)
    names = _name_sources(arguments.sources)
    sources = {name: load_graph(path) for name, path in zip(names, arguments.sources, strict=True)}
    majority = len(sources) // 2 + 1
    min_votes = majority if arguments.at_least is None else arguments.at_least
    consensus = build_consensus(sources, min_votes, date.today().isoformat())
    details = {key: getattr(arguments, key) for key in ("published", "title", "domain") if getattr(arguments, key)}
    consensus = replace(consensus, **details)
    text = format_graph_file(consensus, "json")
    if arguments.out:
        write_bytes(arguments.out, text.encode())
    else:
        write(text)
    _report_votes(consensus)
    _warn_of_problems(consensus, sources.values())
    say(f"The graph counts as published in {consensus.published}; --published corrects that.")
    say(f"Next: {format_command('audit', str(arguments.out or 'FILE'), '--llm', 'MODEL')}")
    return ExitStatus.OK


def _check_arguments(arguments: Namespace) -> None:
    from causal_tasks.dates import is_date
    from causal_tasks.io.text import check_writable

    paths = [Path(source) for source in arguments.sources]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A source is given twice, and would vote twice. Leave one out.")
    if arguments.published and not is_date(arguments.published):
        raise InputError(f"--published takes a date like 2024, 2024-06 or 2024-06-30, got {arguments.published!r}.")
    if arguments.out:
        check_writable(arguments.out, inputs=paths)
        if arguments.out.suffix.lower() != ".json":
            raise InputError(f"Only JSON keeps the votes, so --out must end in .json, got {arguments.out}.")


def _name_sources(paths: Sequence[str]) -> Sequence[str]:
    """Name the sources by their files' stems if those differ, so that a file to be published reveals no folders."""
    stems = [Path(path).stem for path in paths]
    return stems if len(set(stems)) == len(stems) else paths


def _report_votes(consensus: "ReferenceGraph") -> None:
    from causal_tasks.graphs.statistics import compute_graph_statistics

    say(describe_agreement(consensus))
    edges_by_votes = Counter(len(edge["by"]) for edge in consensus.provenance["votes"])
    tally = ", ".join(f"{edges} with {votes}" for votes, edges in sorted(edges_by_votes.items()))
    say(f"Edges by their votes: {tally}.")
    statistics = compute_graph_statistics(consensus.graph)
    figures = ", ".join(f"{name} {value:g}" for name, value in statistics.items() if value is not None)
    say(f"The graph has {figures}.")


def _warn_of_problems(consensus: "ReferenceGraph", sources: "Iterable[ReferenceGraph]") -> None:
    from causal_tasks.names import fold_name

    mentions = Counter(fold_name(node) for source in sources for node in source.graph.nodes)
    named_once = [node for node in consensus.graph.nodes if mentions[fold_name(node)] == 1]
    if named_once:
        names = quote_names(named_once)
        say(f"warning: only one source names {names}. Another spelling of a name would split its votes.")
    if consensus.graph.has_cycle:
        say(
            "warning: the graph can be the truth of a table or a series, but it has a cycle, so it cannot be simulated."
        )


COMMAND = Command(
    name="consensus",
    summary="Merge several sources' graphs by a vote on each edge.",
    details="The result is a JSON graph that records the votes and how far the sources agree. It can serve as a new "
    "benchmark, which `audit` tests for memorisation.",
    examples=["consensus first.csv second.csv third.csv --out graph.json"],
    add_arguments=_add_arguments,
    run=_run,
)
