"""A recipe holds all that determines a data set or a prior. This module defines recipes and their content keys."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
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
from causal_tasks.priors.combination import COMBINATION_VERSION, average_priors, combine_priors
from causal_tasks.priors.elicitation.recipe import Elicitation, ElicitedPrior
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.simulated_expert import SimulatedExpert
from causal_tasks.priors.swapped_names import SWAP_VERSION, swap_prior_names
from causal_tasks.randomness import derive_rng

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


class WeightedRecipe(BaseModel):
    """A `WeightedRecipe` is one member of a mean of priors."""

    recipe: "PriorRecipe"
    weight: float


class MeanRecipe(BaseModel):
    """A `MeanRecipe` holds the priors whose mean is taken, and the version of the code that takes it."""

    members: tuple[WeightedRecipe, ...]
    version: int = COMBINATION_VERSION

    def replace_members(self, change: Callable[["PriorRecipe"], "PriorRecipe"]) -> "MeanRecipe":
        """Return a copy in which each member's recipe is changed by a function."""
        members = [WeightedRecipe(recipe=change(member.recipe), weight=member.weight) for member in self.members]
        return MeanRecipe(members=tuple(members), version=self.version)


class SwapRecipe(BaseModel):
    """A `SwapRecipe` holds a prior, the names that each seed swaps in it, and the version of the code that does so."""

    recipe: "PriorRecipe"
    names: tuple[str, ...]
    version: int = SWAP_VERSION


class PriorRecipe(Recipe):
    """A `PriorRecipe` describes the prior of a trial. Its beliefs come from one of its first five parts.

    Attributes:
        fixed: A prior that is known at planning, such as one from a file. Beside another part, it holds constraints.
        expert: An expert to simulate under the trial's seed.
        asked: The questions to put to an LLM.
        mean: Other priors, of which this one is the mean.
        swap: Another prior, whose names are swapped under the trial's seed.
        forbidden: Edges that are forbidden, whatever the other parts say.
        stored_asked_key: The value that `asked_key` had before `asked` was changed by a migration, or was left out.
    """

    fixed: Prior | None = None
    expert: SimulatedExpert | None = None
    asked: Elicitation | None = None
    mean: MeanRecipe | None = None
    swap: SwapRecipe | None = None
    forbidden: tuple[Pair, ...] | None = None
    stored_asked_key: str | None = None

    @cached_property
    def asked_key(self) -> str:
        """This key names what the LLM is asked, whatever the data and the forbidden edges. It is empty if none is."""
        if self.stored_asked_key:
            return self.stored_asked_key
        return PriorRecipe(asked=self.asked).key if self.asked else ""

    @property
    def is_fixed(self) -> bool:
        """This is true if the whole prior is known at planning."""
        return not (self.expert or self.asked_key or self.mean or self.swap)

    @property
    def is_only_constraints(self) -> bool:
        """A recipe is only constraints if it has no beliefs from any source."""
        return self.is_fixed and (self.fixed is None or self.fixed.is_only_constraints)

    @property
    def is_random(self) -> bool:
        """This is true if the seed can change the prior."""
        return any(recipe.expert or recipe.swap for recipe in self._iterate_recipes())

    @cached_property
    def without_questions(self) -> "PriorRecipe":
        """This copy can be drawn but not asked. It lacks the questions, which may hold a user's whole library."""
        mean = self.mean and self.mean.replace_members(lambda recipe: recipe.without_questions)
        swap = self.swap and self.swap.model_copy(update={"recipe": self.swap.recipe.without_questions})
        return self.replace(asked=None, stored_asked_key=self.asked_key or None, mean=mean, swap=swap)

    def replace(self, **changes: Any) -> "PriorRecipe":
        """Return a copy with other fields. Unlike `model_copy`, this does not keep the keys of the original."""
        return PriorRecipe(**({name: getattr(self, name) for name in PriorRecipe.model_fields} | changes))

    def list_elicitations(self) -> list[tuple[str, Elicitation]]:
        """Return the key and the questions of each LLM's prior that this one rests on, in the order of its members."""
        return [(recipe.asked_key, recipe.asked) for recipe in self._iterate_recipes() if recipe.asked]

    def draw(self, truth: Graph | None, seed: int, asked: Mapping[str, ElicitedPrior | None]) -> Prior | None:
        """Return the prior of one trial.

        Args:
            truth: The true graph, which a simulated expert needs.
            seed: The trial's seed.
            asked: The answers of the LLMs that the recipe asks, by the keys that `list_elicitations` gives.
        """
        return self._draw(truth, seed, asked, _iterate_expert_seeds(seed))

    def build_constraints(self) -> Prior:
        """Return the required and forbidden edges, which no seed or LLM changes."""
        fixed = self.fixed or Prior(())
        return fixed.forbidding(self.forbidden or ()).constraints()

    def swap_names(self, names: Iterable[str]) -> "PriorRecipe":
        """Return the recipe of a control that has these beliefs under swapped names, and keeps the constraints."""
        if self.is_only_constraints:
            raise InputError("`swap_names` moves beliefs, but this prior has only required and forbidden edges.")
        swap = SwapRecipe(recipe=self, names=tuple(sorted(names)))
        return PriorRecipe(fixed=_merge_constraints({"the prior": self}), swap=swap, forbidden=self.forbidden)

    def _iterate_recipes(self) -> Iterator["PriorRecipe"]:
        """Yield this recipe and all those within it."""
        yield self
        for member in self.mean.members if self.mean else ():
            yield from member.recipe._iterate_recipes()
        if self.swap:
            yield from self.swap.recipe._iterate_recipes()

    def _draw(
        self, truth: Graph | None, seed: int, asked: Mapping[str, ElicitedPrior | None], expert_seeds: Iterator[int]
    ) -> Prior | None:
        sources: dict[str, Prior | None] = {}
        if self.expert and truth:
            sources["the expert"] = self.expert.draw(truth, next(expert_seeds))
        if elicited := asked.get(self.asked_key):
            sources["the LLM"] = elicited.prior
        if self.mean:
            members = {f"member {number}": member for number, member in enumerate(self.mean.members, 1)}
            priors = {name: member.recipe._draw(truth, seed, asked, expert_seeds) for name, member in members.items()}
            weights = {name: member.weight for name, member in members.items() if priors[name]}
            sources["the mean"] = average_priors(priors, weights)
        if self.swap and (original := self.swap.recipe._draw(truth, seed, asked, expert_seeds)):
            sources["the control"] = swap_prior_names(original, self.swap.names, seed)
        # The fixed prior adds to whatever is drawn or asked. A stored recipe does not say where its beliefs came from.
        given = self.fixed and replace(self.fixed, is_asked=False)
        drawn = average_priors(sources)
        prior = combine_priors({"the file": given, "the answers": drawn and replace(drawn, is_asked=True)})
        if prior and self.forbidden:
            return prior.forbidding(self.forbidden)
        return prior


def _iterate_expert_seeds(seed: int) -> Iterator[int]:
    """Yield a seed for each simulated expert of a prior. Under one seed, they would all make the same mistakes."""
    yield seed
    for number in count(2):
        yield int(derive_rng(seed, "simulated expert", str(number)).integers(2**63))


def combine_recipes(recipes: Mapping[str, PriorRecipe]) -> PriorRecipe:
    """Return several priors' recipes as one, whose LLMs are not asked about the edges that any constraints settle.

    Args:
        recipes: The recipes, by what to call each in an error.

    Raises:
        InputError: If the priors contradict each other.
    """
    if len(recipes) == 1:
        return next(iter(recipes.values()))
    drawn = {name: recipe for name, recipe in recipes.items() if not recipe.is_fixed}
    main_recipe = next(iter(drawn.values()), PriorRecipe())
    if len(drawn) > 1:
        main_recipe = average_recipes(drawn, dict.fromkeys(drawn, 1))
    fixed = combine_priors({name: recipe.fixed for name, recipe in recipes.items()})
    combined = main_recipe.replace(fixed=fixed, forbidden=_find_forbidden_edges(recipes))
    # The members of a mean do not share their constraints, so that each is asked as it would be on its own.
    other_recipes = {name: recipe for name, recipe in recipes.items() if recipe is not main_recipe}
    return _spare_settled_questions(combined, _merge_constraints(other_recipes))


def average_recipes(recipes: Mapping[str, PriorRecipe], weights: Mapping[str, float]) -> PriorRecipe:
    """Return the recipe of the weighted mean of several priors, which has the constraints of them all.

    Args:
        recipes: The recipes, by what to call each in an error.
        weights: The weight of each. That of a prior which has only constraints is not used.

    Raises:
        InputError: If the priors contradict each other.
    """
    forbidden = _find_forbidden_edges(recipes)
    used_weights = {name: weights[name] for name, recipe in recipes.items() if not recipe.is_only_constraints}
    if all(recipe.is_fixed for recipe in recipes.values()):
        fixed = average_priors({name: recipe.fixed for name, recipe in recipes.items()}, used_weights)
        return PriorRecipe(fixed=fixed, forbidden=forbidden)
    members = tuple(WeightedRecipe(recipe=recipes[name], weight=weight) for name, weight in used_weights.items())
    return PriorRecipe(fixed=_merge_constraints(recipes), mean=MeanRecipe(members=members), forbidden=forbidden)


def _merge_constraints(recipes: Mapping[str, PriorRecipe]) -> Prior | None:
    """Return the required and forbidden edges in the recipes' fixed priors, or None if there are none."""
    constraints = {name: recipe.fixed.constraints() for name, recipe in recipes.items() if recipe.fixed}
    return combine_priors({name: prior for name, prior in constraints.items() if prior.beliefs})


def _find_forbidden_edges(recipes: Mapping[str, PriorRecipe]) -> tuple[Pair, ...] | None:
    """Return the edges that `add_forbidden` gave any of the recipes. Raise `InputError` if another requires one."""
    forbidden = next((recipe.forbidden for recipe in recipes.values() if recipe.forbidden), None)
    if forbidden:
        combine_priors({"a prior": _merge_constraints(recipes), "`add_forbidden`": Prior(()).forbidding(forbidden)})
    return forbidden


def _spare_settled_questions(recipe: PriorRecipe, constraints: Prior | None) -> PriorRecipe:
    """Return the recipe with no questions on the edges that these constraints, or its own, settle.

    A prior with swapped names keeps all its questions, since their answers go to other edges.
    """
    if recipe.mean:
        return recipe.replace(mean=recipe.mean.replace_members(partial(_constrain_member, constraints=constraints)))
    if recipe.asked:
        settled = recipe.asked.strategy.find_settled_edges(recipe.fixed, recipe.asked.topic.is_series)
        return recipe.replace(asked=recipe.asked.model_copy(update={"settled": settled}))
    return recipe


def _constrain_member(member: PriorRecipe, constraints: Prior | None) -> PriorRecipe:
    """Give a member of a mean the constraints that come from outside it, if they can spare it questions."""
    if not member.asked and not member.mean:
        return member
    fixed = combine_priors({"the member": member.fixed, "the constraints": constraints})
    return _spare_settled_questions(member.replace(fixed=fixed), constraints)
