"""This module builds one reference graph from the edge lists of several people or sources, by a vote."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations, permutations
from statistics import fmean
from typing import Any, NamedTuple

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph, Pair
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher

_DECIMALS = 4
# This maps each edge to the names of the sources that state it.
_Voters = Mapping[Pair, list[str]]


class _Votes(NamedTuple):
    """`_Votes` hold what the sources state, with each node in the spelling of the first source that has it.

    `arrows` and `undirected` are keyed by the name of the source. An undirected edge is listed in both directions.
    """

    nodes: list[str]
    descriptions: dict[str, str]
    arrows: dict[str, set[Pair]]
    undirected: dict[str, set[Pair]]


def build_consensus(sources: Mapping[str, ReferenceGraph], at_least: int, today: str) -> ReferenceGraph:
    """Return the graph of the edges that enough sources state, over all their nodes. It may have cycles.

    An undirected edge is a vote for the pair and for neither direction. A pair that needs such votes stays undirected.
    In the figures of agreement, an undirected edge counts as both arrows.

    Args:
        sources: The graphs that vote, by name.
        at_least: The number of votes that an edge needs.
        today: The date to record. The consensus counts as published then, unless a source was published before.

    Returns:
        The graph, whose `provenance` has each source, each edge's votes, and their agreement.

    Raises:
        InputError: If there are fewer than two sources, the number of votes is impossible, a source has a mark other
            than `-->` and `---`, or no edge has enough votes.
    """
    if len(sources) < 2 or not 1 <= at_least <= len(sources):
        raise InputError(
            f"A consensus needs two sources or more, and from 1 to that many votes; got {at_least} of {len(sources)}."
        )
    votes = _collect_votes(sources)
    arrow_voters = _list_voters(votes.arrows)
    undirected_voters = {(a, b): names for (a, b), names in _list_voters(votes.undirected).items() if a < b}
    arrows, undirected = _elect_edges(arrow_voters, undirected_voters, at_least)
    if not arrows and not undirected:
        node_list = quote_names(sorted(votes.nodes))
        raise InputError(f"No edge has {at_least} votes. Do the sources use the same names? They have {node_list}.")
    provenance = {
        "made": today,
        "at_least": at_least,
        **_measure_agreement(sources, votes, elected=arrows | _add_reverses(undirected)),
        "votes": _describe_votes(arrow_voters, undirected_voters),
    }
    publication_dates = [source.published for source in sources.values() if source.published]
    return ReferenceGraph(
        Graph(votes.nodes, [*arrows, *((a, b, UNDIRECTED) for a, b in undirected)]),
        descriptions=votes.descriptions,
        citation=f"Edges stated by at least {at_least} of {len(sources)} sources",
        published=min([today, *publication_dates]),
        domain=next((source.domain for source in sources.values() if source.domain), ""),
        provenance=provenance,
    )


def _collect_votes(sources: Mapping[str, ReferenceGraph]) -> _Votes:
    nodes: list[str] = []
    descriptions: dict[str, str] = {}
    arrows = {}
    undirected = {}
    for name, source in sources.items():
        _check_marks(name, source.graph)
        matcher = NameMatcher(nodes)
        spelling = {node: matcher.find(node) or node for node in source.graph.nodes}
        nodes += [node for node in spelling.values() if node not in nodes]
        new_descriptions = {spelling[node]: text for node, text in source.descriptions.items() if text}
        # An earlier source's description wins.
        descriptions = new_descriptions | descriptions
        arrows[name] = {(spelling[a], spelling[b]) for a, b in source.graph.arrows}
        pairs = [(spelling[a], spelling[b]) for a, b, mark in source.graph.edges if mark == UNDIRECTED]
        undirected[name] = _add_reverses(pairs)
    return _Votes(nodes, descriptions, arrows, undirected)


def _check_marks(name: str, graph: Graph) -> None:
    for a, b, mark in graph.edges:
        if mark not in (DIRECTED, UNDIRECTED):
            raise InputError(f"{name!r} has {a!r} {mark} {b!r}, but a vote is `-->` or `---`. Change it, or remove it.")


def _add_reverses(pairs: Iterable[Pair]) -> set[Pair]:
    return {pair for a, b in pairs for pair in ((a, b), (b, a))}


def _list_voters(edges_by_source: Mapping[str, set[Pair]]) -> _Voters:
    voters: dict[Pair, list[str]] = defaultdict(list)
    for name, edges in edges_by_source.items():
        for edge in edges:
            voters[edge].append(name)
    return voters


def _elect_edges(arrow_voters: _Voters, undirected_voters: _Voters, min_votes: int) -> tuple[set[Pair], list[Pair]]:
    """Return the arrows that have enough votes, and the other pairs that have enough with their undirected votes."""
    arrows = {edge for edge, names in arrow_voters.items() if len(names) >= min_votes}
    undirected = []
    for (a, b), names in undirected_voters.items():
        if (a, b) in arrows or (b, a) in arrows:
            continue
        pair_voters = {*names, *arrow_voters.get((a, b), ()), *arrow_voters.get((b, a), ())}
        if len(pair_voters) >= min_votes:
            undirected.append((a, b))
    return arrows, undirected


def _describe_votes(arrow_voters: _Voters, undirected_voters: _Voters) -> list[dict[str, Any]]:
    entries = [{"cause": a, "effect": b, "by": names} for (a, b), names in sorted(arrow_voters.items())]
    for (a, b), names in sorted(undirected_voters.items()):
        entries.append({"cause": a, "effect": b, "mark": UNDIRECTED, "by": names})
    return entries


def _measure_agreement(sources: Mapping[str, ReferenceGraph], votes: _Votes, elected: set[Pair]) -> dict[str, Any]:
    """Return the entries of the provenance that compare the sources with each other and with the consensus."""
    edges_by_source = {name: votes.arrows[name] | votes.undirected[name] for name in sources}
    pairwise_f1 = [_compute_f1(first, second) for first, second in combinations(edges_by_source.values(), 2)]
    return {
        "fleiss_kappa": _compute_fleiss_kappa(votes.nodes, _list_voters(edges_by_source), len(sources)),
        "mean_pairwise_f1": round(fmean(pairwise_f1), _DECIMALS),
        "sources": [_describe_source(name, sources[name], edges, elected) for name, edges in edges_by_source.items()],
    }


def _describe_source(name: str, source: ReferenceGraph, edges: set[Pair], elected: set[Pair]) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name}
    if source.citation:
        entry["source"] = source.citation
    if source.published:
        entry["published"] = source.published
    entry["edges"] = len(edges)
    entry["f1_with_consensus"] = round(_compute_f1(edges, elected), _DECIMALS)
    entry["sha256_of_edges"] = hashlib.sha256(json.dumps(sorted(edges)).encode()).hexdigest()
    return entry


def _compute_f1(first: set[Pair], second: set[Pair]) -> float:
    if not first and not second:
        return 1
    return 2 * len(first & second) / (len(first) + len(second))


def _compute_fleiss_kappa(nodes: list[str], voters: _Voters, source_count: int) -> float | None:
    """Return Fleiss' kappa over all ordered pairs, or None if every source states every pair."""
    from statsmodels.stats.inter_rater import fleiss_kappa

    vote_counts = [len(voters.get(pair, ())) for pair in permutations(nodes, 2)]
    if min(vote_counts) >= source_count:
        return None
    table = [[count, source_count - count] for count in vote_counts]
    return round(float(fleiss_kappa(table)), _DECIMALS)
