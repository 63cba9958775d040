"""`audit`."""

from argparse import Namespace

from causal_tasks.dates import is_date, is_later
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.graphs.statistics import compute_graph_statistics
from causal_tasks.llm.settings import Llm
from sweeps.cli.commands.running import run_and_tell
from sweeps.cli.printing.output import say, write, write_table
from sweeps.execution.options import RunOptions
from sweeps.spec.document import load_spec
from sweeps.spec.llms import llms_from_arguments
from sweeps.tasks.plan import make_plan


def audit(arguments: Namespace) -> int:
    reference, llms = load_graph(arguments.graph), llms_from_arguments(arguments.llm)
    published = arguments.published or reference.published
    if (published or llms) and not is_date(published):
        raise InputError(
            "An audit needs the date on which the graph first became public, like 2024, 2024-06 or 2024-06-30. "
            f'Give it with --published, or as "published" in a JSON graph{f"; got {published!r}" if published else ""}.'
        )
    tests = {
        "graph": arguments.graph,
        "title": arguments.title,
        "published": published,
        "control": ["none", "anonymised", "wrong_name"],
        "test": ["M1", "M2", "M3"],
        "context": [0, 0.25, 0.5, 0.75],
    }
    name = "".join(c if c.isprintable() and c != "/" else "_" for c in f"audit-{reference.name}")[:100].strip()
    document = {"name": name, "seeds": arguments.seeds, "llms": llms, "memorisation": [tests]}
    planned = make_plan(load_spec(document)) if llms else None
    figures = compute_graph_statistics(reference.graph)
    shown = ["cyclic" if value is None else f"{value:g}" for value in figures.values()]
    write_table(["graph", "published", *figures], [[reference.name, published or "unknown", *shown]])
    if line := agreement_line(reference):
        write(f"{line}\n")
    if planned is None:
        say("To test models for memorisation of it, add --llm MODEL or --llm FILE.")
        return 0
    write("\n")
    rows = [
        [name, llm.model, llm.training_cutoff or "unknown", _could_have_seen(llm, published)]
        for name, llm in planned.llms.items()
    ]
    write_table(["llm", "model", "training cutoff", "could it have seen the graph?"], rows)
    write("\n")
    return run_and_tell(planned, RunOptions(offline=arguments.offline), arguments.workspace)


def agreement_line(reference: ReferenceGraph) -> str:
    """Of a consensus; empty for any other graph."""
    made, kappa, f1 = map(reference.provenance.get, ("made", "fleiss_kappa", "mean_pairwise_f1"))
    if not isinstance(f1, int | float):
        return ""
    beyond_chance = f", and Fleiss' kappa is {kappa:.2f}" if isinstance(kappa, int | float) else ""
    return f"{reference.citation}, on {made}. Pairs of sources agree at a mean F1 of {f1:.2f}{beyond_chance}."


def _could_have_seen(llm: Llm, published: str) -> str:
    if llm.training_cutoff is None:
        return "MAYBE: give its `training_cutoff` in the --llm file"
    return {
        True: "YES: its cutoff is later than the graph",
        None: "MAYBE: the two dates are too close to tell",
        False: "no: its cutoff is earlier than the graph",
    }[is_later(llm.training_cutoff, published)]
