"""All that determines a data set or a prior, and the content keys that name them."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.simulation.builtin_scms import find_scm
from causal_tasks.data.simulation.equations import EQUATIONS_VERSION
from causal_tasks.data.simulation.from_graph import SIMULATOR_VERSION, compute_total_effects, simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.errors import InputError
from causal_tasks.evaluation.controls.columns import CONTROLS_VERSION, ControlCounts
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.network import Network
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.plug_ins.loading import import_function
from causal_tasks.priors.combination import combine_priors
from causal_tasks.priors.elicitation.recipe import Elicitation, ElicitedPrior
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.simulated_expert import SimulatedExpert

# Stored keys hold this number. Metrics have versions of their own, which are no part of a key.
KEY_FORMAT = 1


def content_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Recipe(BaseModel):
    """Unset fields stay out of the key, so adding an optional one later leaves stored keys valid."""

    model_config = ConfigDict(frozen=True)

    @cached_property
    def key(self) -> str:
        return content_key(type(self).__name__, self.model_dump(mode="json", exclude_none=True, exclude={"folder"}))


class ScmRows(BaseModel):
    name: str
    rows: int
    version: int = EQUATIONS_VERSION


class ControlsRecipe(ControlCounts):
    """The numbers of control columns, and the version of the code that draws them."""

    version: int = CONTROLS_VERSION


class DataRecipe(Recipe):
    """A simulation from `graph` or a `random` graph; or rows of an `scm`, or the table with that content hash, whose
    truth is `graph`.

    Methods do not see the share of rows that is `held_out`, which the seed chooses, as it does a table's `controls`.
    A user's own mechanism may lie in `folder`, which is no part of the key, and its `source` is.
    """

    graph: Graph | None = None
    random: RandomDag | None = None
    simulation: Simulation | None = None
    network: Network | None = None
    scm: ScmRows | None = None
    table: str | None = None
    seed: int | None = None
    held_out: float | None = None
    controls: ControlsRecipe | None = None
    source: str | None = None
    folder: str | None = None
    version: int = SIMULATOR_VERSION

    def whole_graph(self) -> Graph | None:
        """With its hidden nodes."""
        return self.graph if self.random is None else self.random.draw(self.seed or 0)

    def truth(self) -> Graph | None:
        """Where nodes are hidden, the PAG of the others."""
        graph = self.whole_graph()
        if graph and self.simulation and (hidden := self.simulation.find_hidden_nodes(graph, self.seed or 0)):
            from causal_tasks.graphs.algorithms.dag_to_pag import compute_pag

            return compute_pag(graph, hidden)
        return graph

    def true_effects(self) -> dict[Pair, float] | None:
        """By (cause, outcome), if they are known."""
        graph = self.whole_graph()
        return compute_total_effects(graph, self.simulation, self.seed or 0) if graph and self.simulation else None

    def simulated(self) -> Dataset:
        if self.scm:
            return find_scm(self.scm.name).sample(self.scm.rows, self.seed or 0)
        if self.simulation and self.simulation.has_custom_mechanism:
            import_function(self.simulation.mechanism, "mechanism", self.folder)
        truth = self.whole_graph()
        if truth is None or self.simulation is None or self.seed is None:
            raise ValueError("A data recipe without a table needs a graph, a simulation and a seed.")
        return simulate(truth, self.simulation, self.seed, self.network)


class PriorRecipe(Recipe):
    """A `fixed` prior, an `expert` simulated under the trial's seed, or one `asked` of an LLM, or several.

    `forbidden` edges overrule any of them. Only a stored recipe that a migration has changed has a `stored_asked_key`.
    """

    fixed: Prior | None = None
    expert: SimulatedExpert | None = None
    asked: Elicitation | None = None
    forbidden: tuple[Pair, ...] | None = None
    stored_asked_key: str | None = None

    @cached_property
    def asked_key(self) -> str:
        """Names what the LLM is asked, whatever the data and the forbidden edges; empty if none is."""
        return self.stored_asked_key or (PriorRecipe(asked=self.asked).key if self.asked else "")

    def draw(self, truth: Graph | None, seed: int, asked: ElicitedPrior | None) -> Prior | None:
        expert = self.expert.draw(truth, seed) if self.expert and truth else None
        prior = combine_priors(
            {"the file": self.fixed, "the expert": expert, "the LLM": asked.prior if asked else None}
        )
        return prior.forbidding(self.forbidden) if prior and self.forbidden else prior

    def constraints(self) -> Prior:
        """Its required and forbidden edges, which no seed or LLM changes."""
        return (self.fixed or Prior(())).forbidding(self.forbidden or ()).constraints()

    @property
    def is_only_constraints(self) -> bool:
        return bool(self.fixed and self.fixed.is_only_constraints and not self.expert and not self.asked)


def joined(recipes: Mapping[str, PriorRecipe]) -> PriorRecipe:
    """Several as one, whose LLM is not asked what the others settle. They go by what to call them in an error."""
    if len(recipes) == 1:
        return next(iter(recipes.values()))
    fixed = combine_priors({name: each.fixed for name, each in recipes.items()})
    experts, asked = (
        [found for each in recipes.values() if (found := getattr(each, part))] for part in ("expert", "asked")
    )
    if max(len(experts), len(asked)) > 1:
        raise InputError("Priors that are combined may have one LLM and one simulated expert among them.")
    for asking in asked:
        asked = [
            asking.model_copy(update={"settled": asking.strategy.find_settled_edges(fixed, asking.topic.is_series)})
        ]
    forbidden = next((each.forbidden for each in recipes.values() if each.forbidden), None)
    if fixed and forbidden:
        combine_priors({"a prior": fixed.constraints(), "`add_forbidden`": Prior(()).forbidding(forbidden)})
    return PriorRecipe(
        fixed=fixed, expert=next(iter(experts), None), asked=next(iter(asked), None), forbidden=forbidden
    )
