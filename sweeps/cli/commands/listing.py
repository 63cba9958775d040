"""`list` and `prompts`."""

from argparse import Namespace
from typing import Literal, get_args, get_origin

from causal_tasks.data.catalogue.cache import TABLE_WITH_ANSWERS, is_cached
from causal_tasks.data.catalogue.entries import list_entries
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs, load_graph
from causal_tasks.llm.prompts.templates import (
    AGENT_PROMPTS,
    DEFAULT_TEMPLATES,
    STRATEGY_PROMPTS,
    format_default_templates,
)
from causal_tasks.methods.registry import BUILTIN_METHODS, find_method
from causal_tasks.priors.files.prior_files import list_bundled_priors
from sweeps.cli.printing.output import write, write_table
from sweeps.spec.document import PRESETS, preset_names


def list_builtins(arguments: Namespace) -> int:
    listings = {"datasets": _list_datasets, "graphs": _graphs, "scms": _scms, "methods": _methods, "presets": _presets}
    listings[arguments.what]()
    return 0


def prompts(arguments: Namespace) -> int:
    by_strategy = {**STRATEGY_PROMPTS, "cma": (*AGENT_PROMPTS, *STRATEGY_PROMPTS["probabilities"])}
    write(format_default_templates(by_strategy.get(arguments.strategy, DEFAULT_TEMPLATES)))
    return 0


def _list_datasets() -> None:
    rows = []
    for name, entry in list_entries().items():
        graph = load_graph(entry.graph).graph if entry.graph else None
        size = f"{len(graph.nodes)} / {len(graph.edges)}" if graph else "unknown"
        if graph and graph.is_partial:
            size += ", partial"
        prior = "model-labelled" if name in list_bundled_priors() else "-"
        if name == TABLE_WITH_ANSWERS:
            prior = "recorded"
        kind = "series" if entry.options.time else entry.kind
        cached = "yes" if is_cached(name) or not entry.files else "no"
        rows.append([name, kind, size, prior, cached, entry.licence, entry.source])
    write_table(["dataset", "kind", "nodes / edges", "prior", "cached", "licence", "source"], rows)


def _graphs() -> None:
    rows = []
    for name in list_builtin_graphs():
        reference = load_graph(name)
        graph = reference.graph
        kind = "cyclic" if graph.has_cycle else "partial" if graph.is_partial else "DAG"
        prior = "model-labelled" if name in list_bundled_priors() else "-"
        rows.append([name, len(graph.nodes), len(graph.edges), kind, reference.published, prior, reference.citation])
    write_table(["graph", "nodes", "edges", "kind", "published", "bundled prior", "source"], rows)


def _scms() -> None:
    write_table(["scm", "nodes", "is"], [(name, ", ".join(scm.equations), scm.summary) for name, scm in SCMS.items()])


def _methods() -> None:
    for name in BUILTIN_METHODS:
        method = find_method(name)
        needs = " Needs a prior." if method.prior == "required" else ""
        write(f"{name}: {(method.run.__doc__ or '').splitlines()[0]}{needs}\n")
        rows = []
        for parameter, field in sorted(method.parameters.model_fields.items(), key=lambda item: item[0] == "bootstrap"):
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            default = "null" if field.default is None else str(field.default).lower()
            rows.append([f"  {parameter}", default, " | ".join(choices) or field.description])
        write_table(["  parameter", "default", ""], rows)
        write("\n")


def _presets() -> None:
    summaries = [(PRESETS / f"{name}.yaml").read_text(encoding="utf-8").splitlines()[0] for name in preset_names()]
    write_table(["preset", "runs"], zip(preset_names(), (line.lstrip("# ") for line in summaries), strict=True))
