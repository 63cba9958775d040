"""The command `list` shows what is built in."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Literal, get_args, get_origin

from sweeps.cli.command import Command, ExitStatus
from sweeps.cli.printing.output import write, write_table

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("what", choices=list(_WRITERS), help="Choose what to list.")


def _run(arguments: Namespace) -> int:
    _WRITERS[arguments.what]()
    return ExitStatus.OK


def _write_datasets() -> None:
    from causal_tasks.data.catalogue.cache import TABLE_WITH_ANSWERS, is_cached
    from causal_tasks.data.catalogue.entries import list_entries

    rows = []
    for name, entry in list_entries().items():
        kind = "series" if entry.options.time else entry.kind
        size = _describe_graph_size(entry.graph) if entry.graph else "unknown"
        prior = "recorded" if name == TABLE_WITH_ANSWERS else _describe_bundled_prior(name)
        cached = "yes" if is_cached(name) or not entry.files else "no"
        rows.append([name, kind, size, prior, cached, entry.licence, entry.source])
    write_table(["dataset", "kind", "nodes / edges", "prior", "cached", "licence", "source"], rows)


def _describe_graph_size(name: str) -> str:
    from causal_tasks.graphs.builtin_graphs import load_graph

    graph = load_graph(name).graph
    size = f"{len(graph.nodes)} / {len(graph.edges)}"
    return f"{size}, partial" if graph.is_partial else size


def _describe_bundled_prior(name: str) -> str:
    from causal_tasks.priors.files.prior_files import list_bundled_priors

    return "model-labelled" if name in list_bundled_priors() else "-"


def _write_graphs() -> None:
    from causal_tasks.graphs.builtin_graphs import list_builtin_graphs, load_graph

    rows = []
    for name in list_builtin_graphs():
        reference = load_graph(name)
        graph = reference.graph
        if graph.has_cycle:
            kind = "cyclic"
        elif graph.is_partial:
            kind = "partial"
        else:
            kind = "DAG"
        prior = _describe_bundled_prior(name)
        rows.append([name, len(graph.nodes), len(graph.edges), kind, reference.published, prior, reference.citation])
    write_table(["graph", "nodes", "edges", "kind", "published", "bundled prior", "source"], rows)


def _write_scms() -> None:
    from causal_tasks.data.simulation.builtin_scms import SCMS

    write_table(["scm", "nodes", "is"], [(name, ", ".join(scm.equations), scm.summary) for name, scm in SCMS.items()])


def _write_methods() -> None:
    from causal_tasks.methods.registry import BUILTIN_METHODS, find_method

    for name in BUILTIN_METHODS:
        method = find_method(name)
        summary = (method.run.__doc__ or "").splitlines()[0]
        if method.prior == "required":
            summary += " Needs a prior."
        write(f"{name}: {summary}\n")
        fields = method.parameters.model_fields
        bootstrap_last = sorted(fields, key=lambda parameter: parameter == "bootstrap")
        rows = [_describe_parameter(parameter, fields[parameter]) for parameter in bootstrap_last]
        write_table(["  parameter", "default", ""], rows)
        write("\n")


def _describe_parameter(name: str, field: "FieldInfo") -> list[str | None]:
    """Return the parameter's name, its default as YAML writes it, and its choices or else its description."""
    default = "null" if field.default is None else str(field.default).lower()
    if field.is_required() or field.default == ():
        default = "(required)" if field.is_required() else "[]"
    if get_origin(field.annotation) is Literal:
        return [f"  {name}", default, " | ".join(get_args(field.annotation))]
    return [f"  {name}", default, field.description]


def _write_presets() -> None:
    from sweeps.spec.document import PRESETS_FOLDER, list_preset_names

    rows = []
    for name in list_preset_names():
        opening_comment = (PRESETS_FOLDER / f"{name}.yaml").read_text(encoding="utf-8").splitlines()[0]
        rows.append([name, opening_comment.lstrip("# ")])
    write_table(["preset", "runs"], rows)


_WRITERS = {
    "datasets": _write_datasets,
    "graphs": _write_graphs,
    "scms": _write_scms,
    "methods": _write_methods,
    "presets": _write_presets,
}

COMMAND = Command(
    name="list",
    summary="List built-in data sets, graphs, SCMs, methods or presets.",
    details="Methods are listed with their parameters. Presets are ready-made specs that you can pass to `run`.",
    examples=["list methods"],
    add_arguments=_add_arguments,
    run=_run,
)
