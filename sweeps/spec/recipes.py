"""A recipe holds all that determines a data set or a prior. This module defines recipes and their content keys."""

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
_KEY_LENGTH = 16


def compute_content_key(*parts: Any) -> str:
    """Return a short hash of values that JSON can hold. The order of a mapping's keys makes no difference."""
    text = json.dumps(parts, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_KEY_LENGTH]


class Recipe(BaseModel):
    """A `Recipe` is an immutable description of a value, named by a hash of its class name and its fields."""

    model_config = ConfigDict(frozen=True)

    @cached_property
    def key(self) -> str:
        """The content key leaves out unset fields, so that adding an optional field keeps stored keys valid."""
        return compute_content_key(
            type(self).__name__, self.model_dump(mode="json", exclude_none=True, exclude={"folder"})
        )


class ScmRows(BaseModel):
    """`ScmRows` name a built-in SCM, the number of rows to draw from it, and the version of its equations."""

    name: str
    rows: int
    version: int = EQUATIONS_VERSION


class ControlsRecipe(ControlCounts):
    """A `ControlsRecipe` holds the numbers of control columns, and the version of the code that draws them."""

    version: int = CONTROLS_VERSION


class DataRecipe(Recipe):
    """A `DataRecipe` describes one data set: a simulation from a graph, rows of a built-in SCM, or a real table.

    Attributes:
        graph: The graph to simulate from, or the true graph of an SCM or a table.
        random: The settings of a random graph to simulate from, in place of `graph`.
        simulation: The settings of the simulation.
        network: The probability tables to draw from, if the mechanism is `network`.
        scm: The built-in SCM to draw from.
        table: The content hash of a real table.
        seed: The seed of the simulation, the held-out rows and the controls. It is None if nothing is drawn.
        held_out: The share of rows that methods do not see.
        controls: The control columns to add to a table.
        source: A hash of the source code of a user's own mechanism.
        folder: The folder in which that mechanism may lie. It is no part of the key.
        version: The version of the simulator, or 0 for data that do not come from it.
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

    def build_full_graph(self) -> Graph | None:
        """Return the graph behind the data, including any hidden nodes, or None if it is unknown."""
        return self.graph if self.random is None else self.random.draw(self.seed or 0)

    def compute_truth(self) -> Graph | None:
        """Return the graph that results are scored against. If nodes are hidden, that is the PAG of the others."""
        graph = self.build_full_graph()
        if not graph or not self.simulation:
            return graph
        hidden_nodes = self.simulation.find_hidden_nodes(graph, self.seed or 0)
        if not hidden_nodes:
            return graph
        from causal_tasks.graphs.algorithms.dag_to_pag import compute_pag

        return compute_pag(graph, hidden_nodes)

    def compute_true_effects(self) -> dict[Pair, float] | None:
        """Return the total effects by (cause, outcome), or None if they are unknown."""
        graph = self.build_full_graph()
        if not graph or not self.simulation:
            return None
        return compute_total_effects(graph, self.simulation, self.seed or 0)

    def simulate(self) -> Dataset:
        """Draw the rows of a recipe that is not a table."""
        if self.scm:
            return find_scm(self.scm.name).sample(self.scm.rows, self.seed or 0)
        if self.simulation and self.simulation.has_custom_mechanism:
            import_function(self.simulation.mechanism, "mechanism", self.folder)
        graph = self.build_full_graph()
        if graph is None or self.simulation is None or self.seed is None:
            raise ValueError("A data recipe without a table needs a graph, a simulation and a seed.")
        return simulate(graph, self.simulation, self.seed, self.network)


class PriorRecipe(Recipe):
    """A `PriorRecipe` describes the prior of a trial, which may combine several of these parts.

    Attributes:
        fixed: A prior that is known at planning, such as one from a file.
        expert: An expert to simulate under the trial's seed.
        asked: The questions to put to an LLM.
        forbidden: Edges that are forbidden, whatever the other parts say.
        stored_asked_key: The value that `asked_key` had before a migration changed this recipe. Only a stored recipe
            has one.
    """

    fixed: Prior | None = None
    expert: SimulatedExpert | None = None
    asked: Elicitation | None = None
    forbidden: tuple[Pair, ...] | None = None
    stored_asked_key: str | None = None

    @cached_property
    def asked_key(self) -> str:
        """This key names what the LLM is asked, whatever the data and the forbidden edges. It is empty if none is."""
        if self.stored_asked_key:
            return self.stored_asked_key
        return PriorRecipe(asked=self.asked).key if self.asked else ""

    @property
    def is_only_constraints(self) -> bool:
        """A recipe is only constraints if it requires or forbids edges, and has no beliefs, expert or LLM."""
        return bool(self.fixed and self.fixed.is_only_constraints and not self.expert and not self.asked)

    def draw(self, truth: Graph | None, seed: int, asked: ElicitedPrior | None) -> Prior | None:
        """Return the prior of one trial.

        Args:
            truth: The true graph, which a simulated expert needs.
            seed: The trial's seed.
            asked: The LLM's answers, if the recipe asks one.
        """
        expert_prior = self.expert.draw(truth, seed) if self.expert and truth else None
        llm_prior = asked.prior if asked else None
        prior = combine_priors({"the file": self.fixed, "the expert": expert_prior, "the LLM": llm_prior})
        if prior and self.forbidden:
            return prior.forbidding(self.forbidden)
        return prior

    def build_constraints(self) -> Prior:
        """Return the required and forbidden edges, which no seed or LLM changes."""
        fixed = self.fixed or Prior(())
        return fixed.forbidding(self.forbidden or ()).constraints()


def combine_recipes(recipes: Mapping[str, PriorRecipe]) -> PriorRecipe:
    """Return several priors' recipes as one, whose LLM is not asked about the edges that the fixed priors settle.

    Args:
        recipes: The recipes, by what to call each in an error.

    Raises:
        InputError: If the priors contradict each other, or have several LLMs or several experts among them.
    """
    if len(recipes) == 1:
        return next(iter(recipes.values()))
    fixed = combine_priors({name: recipe.fixed for name, recipe in recipes.items()})
    experts = [recipe.expert for recipe in recipes.values() if recipe.expert]
    elicitations = [recipe.asked for recipe in recipes.values() if recipe.asked]
    if len(experts) > 1 or len(elicitations) > 1:
        raise InputError("Priors that are combined may have one LLM and one simulated expert among them.")

    expert = experts[0] if experts else None
    elicitation = elicitations[0] if elicitations else None
    if elicitation:
        settled = elicitation.strategy.find_settled_edges(fixed, elicitation.topic.is_series)
        elicitation = elicitation.model_copy(update={"settled": settled})
    forbidden = next((recipe.forbidden for recipe in recipes.values() if recipe.forbidden), None)
    if fixed and forbidden:
        # This raises an error if a required edge is also forbidden.
        combine_priors({"a prior": fixed.constraints(), "`add_forbidden`": Prior(()).forbidding(forbidden)})
    return PriorRecipe(fixed=fixed, expert=expert, asked=elicitation, forbidden=forbidden)
