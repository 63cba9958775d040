"""This module decides which data sets are independent of each other, and whether a final test is of its search."""

from collections.abc import Sequence
from dataclasses import dataclass

from causal_tasks.errors import quote_names
from sweeps.spec.data.source import DataSource
from sweeps.spec.recipes import PriorRecipe
from sweeps.tasks.discovery.trial import DiscoveryTrial


@dataclass(frozen=True, eq=False)
class DataGroup:
    """A `DataGroup` holds data sets that share a graph or a table, and must therefore be left out together.

    Attributes:
        name: The names of its data sets. No other group has this name.
        sources: The data sets.
    """

    name: str
    sources: Sequence[DataSource]


def group_sources(sources: Sequence[DataSource]) -> list[DataGroup]:
    """Return the smallest groups such that data sets of different groups share no graph and no table."""
    parts: list[list[int]] = []
    for position, source in enumerate(sources):
        related = [part for part in parts if any(_are_related(source, sources[other]) for other in part)]
        parts = [part for part in parts if part not in related]
        parts.append(sorted([position, *(other for part in related for other in part)]))
    groups = []
    stems = []
    for part in sorted(parts):
        members = [sources[position] for position in part]
        stem = ", ".join(dict.fromkeys(member.name for member in members))
        stems.append(stem)
        number = stems.count(stem)
        groups.append(DataGroup(f"{stem} ({number})" if number > 1 else stem, members))
    return groups


def find_leak(
    searched: Sequence[DataSource], tested: Sequence[DataSource], trials: Sequence[DiscoveryTrial], shares_seeds: bool
) -> str:
    """Return why a test is not independent of its search, as a clause, or "" if it is independent.

    Args:
        searched: The data sets of the search.
        tested: The data sets of the test.
        trials: Trials of the search, with every prior and LLM that it can use.
        shares_seeds: Whether the test has a seed of the search.
    """
    pairs = [(old, new) for new in tested for old in searched if _are_related(old, new)]
    if reused := [new for old, new in pairs if _share_table(old, new) and not new.replicates]:
        return f"the test reuses the rows of {_name_sources(reused)}"
    if pairs and shares_seeds:
        return f"the test reuses seeds of the search on {_name_sources([new for _, new in pairs])}"
    # A random graph is drawn anew for each seed, so that no fixed prior can repeat its mistakes.
    on_same_graph = [new for _, new in pairs if new.recipe.random is None]
    if on_same_graph and any(_has_fixed_knowledge(trial, searched) for trial in trials):
        return f"the prior or the LLM says the same about {_name_sources(on_same_graph)} in the search and in the test"
    return ""


def _are_related(first: DataSource, second: DataSource) -> bool:
    """Return whether two data sets share a table, a family of random graphs, or most of a graph."""
    if first is second or _share_table(first, second):
        return True
    if first.recipe.random or second.recipe.random:
        return first.recipe.random == second.recipe.random
    # Two versions of a named graph, or two selections of its nodes, have different edges and still much in common.
    has_common_variable = not set(first.sample.variables).isdisjoint(second.sample.variables)
    if first.graph_name and first.graph_name == second.graph_name and has_common_variable:
        return True
    skeleton = _list_skeleton(first)
    other_skeleton = _list_skeleton(second)
    return 2 * len(skeleton & other_skeleton) > min(len(skeleton), len(other_skeleton))


def _share_table(first: DataSource, second: DataSource) -> bool:
    """Return whether two data sets have the same rows, or were read from one file."""
    return not _identify_tables(first).isdisjoint(_identify_tables(second))


def _identify_tables(source: DataSource) -> set[str]:
    if source.table is None:
        return set()
    tables = source.replicates or (source,)
    return {name for table in tables for name in (table.recipe.table, table.path, table.catalogue_name) if name}


def _list_skeleton(source: DataSource) -> set[frozenset[str]]:
    graph = source.recipe.graph
    return {frozenset((edge.source.casefold(), edge.target.casefold())) for edge in graph.edges} if graph else set()


def _has_fixed_knowledge(trial: DiscoveryTrial, sources: Sequence[DataSource]) -> bool:
    """Return whether a trial asks an LLM, or has a prior or an expert that is the same under every seed."""
    recipes = [recipe for recipe in (trial.prior, trial.expert) if recipe]
    return bool(trial.llms) or not all(_is_redrawn(recipe, sources) for recipe in recipes)


def _is_redrawn(recipe: PriorRecipe, sources: Sequence[DataSource]) -> bool:
    """Return whether a prior holds nothing but simulated experts, and the tiers that belong to its data."""
    if recipe.asked or (recipe.fixed and all(recipe.fixed != source.tiers for source in sources)):
        return False
    parts = [member.recipe for member in recipe.mean.members] if recipe.mean else []
    if recipe.swap:
        parts.append(recipe.swap.recipe)
    return all(_is_redrawn(part, sources) for part in parts)


def _name_sources(sources: Sequence[DataSource]) -> str:
    return quote_names(dict.fromkeys(source.name for source in sources))
