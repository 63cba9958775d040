"""This module defines the keys that each kind of entry in `datasets` takes."""

from typing import Annotated, Any

from pydantic import Field

from causal_tasks.data.loading.tables import TableOptions
from causal_tasks.data.simulation.settings import ScmSimulation
from causal_tasks.evaluation.controls.columns import ControlCounts
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.parameters import Parameters, Text

_HeldOutShare = Annotated[float | None, Field(gt=0, lt=1)]


class RandomGraph(Parameters):
    """A `RandomGraph` is a value of `graph` that asks for a new random DAG under each seed."""

    random: RandomDag


class SimulatedEntry(Parameters):
    """A `SimulatedEntry` asks for data simulated from a graph."""

    graph: Any
    simulate: dict[str, Any]
    held_out: _HeldOutShare = None
    variables: Text | None = None
    name: Text | None = None


class ScmEntry(Parameters):
    """An `ScmEntry` asks for rows of a built-in SCM."""

    scm: Text
    simulate: ScmSimulation = ScmSimulation()
    held_out: _HeldOutShare = None
    variables: Text | None = None
    name: Text | None = None


class TableEntry(TableOptions):
    """A `TableEntry` names one real table."""

    table: Text
    images: dict[str, Text] = Field(default_factory=dict)
    graph: Text | None = None
    held_out: _HeldOutShare = None
    controls: ControlCounts | None = None
    variables: Text | None = None
    name: Text | None = None


class TablesEntry(TableOptions):
    """A `TablesEntry` names a folder of real tables, or a collection in the catalogue."""

    tables: Text
    held_out: _HeldOutShare = None
    controls: ControlCounts | None = None
