"""This module reads the entries of `datasets` that are simulated, from a graph or from a built-in SCM."""

from collections.abc import Mapping
from typing import Any

from causal_tasks.data.catalogue.networks import add_published_network
from causal_tasks.data.checks import check_shape
from causal_tasks.data.simulation.builtin_scms import find_scm
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import resolve_simulation
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.yaml_files import restore_written_text
from causal_tasks.parameters import validate
from causal_tasks.plug_ins.loading import hash_source, import_function
from sweeps.spec.checks import locate_errors
from sweeps.spec.data.entries import RandomGraph, ScmEntry, SimulatedEntry
from sweeps.spec.data.metadata import GraphReader, read_named_variables
from sweeps.spec.data.source import DataSource
from sweeps.spec.document import Spec
from sweeps.spec.labels import flatten_columns
from sweeps.spec.recipes import DataRecipe, ScmRows

# Planning simulates at most this many rows, on which it checks that each method can run.
_SAMPLE_ROWS = 256


def read_scm_source(spec: Spec, entry: Mapping[str, Any]) -> DataSource:
    """Return the data set of an entry that has the key `scm`."""
    settings = validate(ScmEntry, entry, "a built-in SCM")
    rows = settings.simulate.rows
    with locate_errors(entry, "scm"):
        scm = find_scm(settings.scm)
        scm.check_rows(rows)
    reference = scm.build_reference_graph(settings.scm)
    source = DataSource(
        name=settings.name or settings.scm,
        parameters={"simulate.scm": settings.scm, "simulate.rows": rows},
        recipe=DataRecipe(graph=reference.graph, scm=ScmRows(name=settings.scm, rows=rows), version=0),
        sample=scm.sample(min(rows, _SAMPLE_ROWS), 0),
        graph_name=settings.scm,
        reference=reference,
        variables=read_named_variables(spec, settings.variables),
    )
    with locate_errors(entry, "held_out"):
        return source.hold_out(settings.held_out)


def read_simulated_source(spec: Spec, entry: Mapping[str, Any], read_graph: GraphReader) -> DataSource:
    """Return the data set of an entry that has the keys `graph` and `simulate`."""
    settings = validate(SimulatedEntry, entry, "a simulated data set")
    random_dag = None
    columns = {}
    if isinstance(settings.graph, Mapping):
        random_dag = validate(RandomGraph, settings.graph, "a random graph").random
        written = settings.graph["random"]
        reference = _draw_example_graph(random_dag, written.get("kind", random_dag.kind))
        columns = _make_random_graph_columns(random_dag, written)
    else:
        graph_name = str(restore_written_text(settings.graph))
        with locate_errors(entry, "graph"):
            reference = read_graph(graph_name)
            reference = add_published_network(reference, graph_name, settings.simulate, spec.find_catalogue_file)
    graph = reference.graph
    simulation = resolve_simulation(reference, entry["simulate"])
    columns |= flatten_columns("simulate", simulation.model_dump(mode="json"))

    mechanism_hash = None
    mechanism_folder = None
    if simulation.has_custom_mechanism:
        mechanism_folder = spec.find_plug_in_folder(simulation.mechanism)
        with locate_errors(entry, "simulate", "mechanism"):
            import_function(simulation.mechanism, "mechanism", mechanism_folder)
        mechanism_hash = hash_source(simulation.mechanism)
    recipe = DataRecipe(
        # Data simulated from a partial truth have exactly its edges.
        graph=None if random_dag else graph.as_complete(),
        random=random_dag,
        simulation=simulation,
        network=reference.network if simulation.mechanism == "network" else None,
        source=mechanism_hash,
        folder=mechanism_folder,
    )
    with locate_errors(entry, "graph", about=f"{reference.name}: "):
        check_shape(simulation.rows, len(graph.nodes))
        sample = simulate(graph, simulation, 0, recipe.network, _SAMPLE_ROWS)

    source = DataSource(
        name=settings.name or reference.name,
        parameters=columns,
        recipe=recipe,
        sample=sample,
        graph_name=reference.name,
        variables=read_named_variables(spec, settings.variables),
        excluded=simulation.find_hidden_nodes(graph, 0),
        forbidden=graph.forbidden,
        reference=reference,
    )
    with locate_errors(entry, "held_out"):
        return source.hold_out(settings.held_out)


def _draw_example_graph(random_dag: RandomDag, kind: str) -> ReferenceGraph:
    """Return the random graph of seed 0, under the name that the results give to all its draws."""
    prefix = kind.replace("uniform", "random")
    return ReferenceGraph(random_dag.draw(0), f"{prefix}_{random_dag.nodes}_{random_dag.edges}")


def _make_random_graph_columns(random_dag: RandomDag, written: Mapping[str, Any]) -> dict[str, Any]:
    """Return the graph's settings as result columns, with those that the user wrote in another form than the key's."""
    settings = random_dag.model_dump()
    if written.get("degree") is not None:
        settings["degree"] = written["degree"]
    if written.get("kind") == "erdos_renyi":
        settings["kind"] = written["kind"]
    return flatten_columns("graph.random", settings)
