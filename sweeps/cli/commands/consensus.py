"""`consensus`."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from datetime import date
from pathlib import Path

from causal_tasks.dates import is_date
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs import consensus as voting
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.files import format_graph_file
from causal_tasks.graphs.statistics import compute_graph_statistics
from causal_tasks.io.text import check_writable, write_bytes
from causal_tasks.names import fold_name
from sweeps.cli.commands.audit import agreement_line
from sweeps.cli.printing.output import command_line, say, write


def consensus(arguments: Namespace) -> int:
    paths = [Path(each) for each in arguments.sources]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A source is given twice, and would vote twice. Leave one out.")
    if arguments.published and not is_date(arguments.published):
        raise InputError(f"--published takes a date like 2024, 2024-06 or 2024-06-30, got {arguments.published!r}.")
    if arguments.out:
        check_writable(arguments.out, inputs=paths)
        if arguments.out.suffix.lower() != ".json":
            raise InputError(f"Only JSON keeps the votes, so --out must end in .json, got {arguments.out}.")
    # By file name where those differ, so that a file to publish holds no folders.
    names = [path.stem for path in paths] if len({path.stem for path in paths}) == len(paths) else arguments.sources
    sources = dict(zip(names, map(load_graph, arguments.sources), strict=True))
    at_least = len(sources) // 2 + 1 if arguments.at_least is None else arguments.at_least
    found = voting.build_consensus(sources, at_least, date.today().isoformat())
    found = replace(
        found, **{key: text for key in ("published", "title", "domain") if (text := getattr(arguments, key))}
    )
    text = format_graph_file(found, "json")
    if arguments.out:
        write_bytes(arguments.out, text.encode())
    else:
        write(text)
    votes = Counter(len(each["by"]) for each in found.provenance["votes"])
    say(agreement_line(found))
    say(f"Edges by their votes: {', '.join(f'{count} with {number}' for number, count in sorted(votes.items()))}.")
    figures = compute_graph_statistics(found.graph).items()
    say(f"It has {', '.join(f'{name} {value:g}' for name, value in figures if value is not None)}.")
    namings = Counter(fold_name(node) for source in sources.values() for node in source.graph.nodes)
    if lone := [node for node in found.graph.nodes if namings[fold_name(node)] == 1]:
        say(f"warning: only one source names {quote_names(lone)}. Another spelling of a name would split its votes.")
    if found.graph.has_cycle:
        say("warning: it has a cycle, so it can be the truth of a table or a series, but not be simulated from.")
    say(f"It counts as published in {found.published}; --published corrects that.")
    say(f"Next: {command_line('audit', str(arguments.out or 'FILE'), '--llm', 'MODEL', workspace=None)}")
    return 0
