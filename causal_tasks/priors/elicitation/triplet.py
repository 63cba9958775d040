"""This strategy asks for the graph over three variables at a time, so a pair gets several votes (Vashishtha et al.)."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.answers import (
    TEXT_SCHEMA,
    build_edges_schema,
    build_enum_schema,
    build_object_schema,
    parse_edge_list,
)
from causal_tasks.llm.prompts.questions import Question, Questioner
from causal_tasks.llm.prompts.reply_json import UnusableReply
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote
from causal_tasks.randomness import derive_rng, shuffle_by_seed


def ask_triplets(questioner: Questioner, briefing: Briefing, votes_per_pair: int | None) -> Iterator[Vote]:
    """Ask for the edges within triples of variables.

    Args:
        questioner: The questioner that sends the questions.
        briefing: The topic as this repeat shows it.
        votes_per_pair: The number of triples that each pair must be in. With None, every triple is asked about.

    Yields:
        A vote of 0 or 1 on each ordered pair of each answered triple, in the names that the model sees.
    """
    triples = [
        shuffle_by_seed(triple, briefing.repeat, f"order within {triple}")
        for triple in _choose_triples(briefing, votes_per_pair)
        if briefing.is_worth_asking(triple)
    ]
    answers = questioner.ask_with_explanations([_build_question(questioner, briefing, triple) for triple in triples])
    for triple, (edges, explanation) in zip(triples, answers, strict=True):
        if edges is not None:
            for a, b in permutations(triple, 2):
                yield Vote((a, b), (a, b) in edges, explanation)


def _choose_triples(briefing: Briefing, votes_per_pair: int | None) -> list[tuple[str, ...]]:
    """Return all triples, or enough of them that every pair is in at least `votes_per_pair`.

    Each pair is completed greedily, by the third variable whose two new pairs have the fewest votes so far. A study of
    two variables gets its one pair in place of a triple.
    """
    names = briefing.names
    if votes_per_pair is None or votes_per_pair >= len(names) - 2:
        return list(combinations(names, min(3, len(names))))
    triples: dict[frozenset[str], tuple[str, ...]] = {}
    vote_counts: Counter[frozenset[str]] = Counter()
    rng = derive_rng(briefing.repeat, "triplets")
    for a, b in combinations(names, 2):
        while vote_counts[frozenset((a, b))] < votes_per_pair:
            # The random order breaks ties.
            random_order = [names[index] for index in rng.permutation(len(names))]
            candidates = [c for c in random_order if c not in (a, b) and frozenset((a, b, c)) not in triples]
            third = min(candidates, key=lambda c: vote_counts[frozenset((a, c))] + vote_counts[frozenset((b, c))])
            triple = (a, b, third)
            triples[frozenset(triple)] = triple
            vote_counts.update(frozenset(pair) for pair in combinations(triple, 2))
    return list(triples.values())


def _build_question(questioner: Questioner, briefing: Briefing, triple: Sequence[str]) -> Question[set[Pair]]:
    """Return the question about one triple. Its answer is the set of edges that the model states within the triple."""

    def read(reply: Mapping[str, Any]) -> set[Pair]:
        stated = [(briefing.find(cause), briefing.find(effect)) for cause, effect in parse_edge_list(reply["edges"])]
        questioner.counts["llm_invented_names"] += sum(ends.count(None) for ends in stated)
        edges = {(a, b) for a, b in permutations(triple, 2) if (a, b) in stated}
        if stated and not edges:
            raise UnusableReply("none of its edges joined two of the variables in question")
        return edges

    prompt = briefing.format_prompt(
        "triplet",
        triple,
        reply='Reply with a JSON object that has "reason" (one or two sentences) and then "edges" '
        '(a list, which may be empty, of objects with a "cause" and an "effect").',
    )
    schema = build_object_schema(reason=TEXT_SCHEMA, edges=build_edges_schema(build_enum_schema(triple)))
    return Question(prompt, schema, read, repeat=briefing.repeat, subject=", ".join(triple))
