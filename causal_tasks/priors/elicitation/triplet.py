"""Asking for the graph over three variables at a time, so that each pair gets several votes (Vashishtha et al.)."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

from causal_tasks.graphs.graph import Pair
from causal_tasks.llm.prompts.answers import TEXT, edges_in, edges_of, object_of, one_of
from causal_tasks.llm.prompts.questions import Question, Questioner
from causal_tasks.llm.prompts.reply_json import Unusable
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote
from causal_tasks.randomness import shuffled, stream


def triplet(questioner: Questioner, briefing: Briefing, votes_per_pair: int | None) -> Iterator[Vote]:
    chosen = filter(briefing.is_worth_asking, _triples(briefing, votes_per_pair))
    triples = [shuffled(each, briefing.repeat, f"order within {each}") for each in chosen]
    answers = questioner.explained([_question(questioner, briefing, triple) for triple in triples])
    for triple, (edges, why) in zip(triples, answers, strict=True):
        if edges is not None:
            yield from (Vote((a, b), (a, b) in edges, why) for a, b in permutations(triple, 2))


def _triples(briefing: Briefing, votes_per_pair: int | None) -> list[tuple[str, ...]]:
    """All of them, or enough that every pair is in `votes_per_pair`."""
    names = briefing.names
    if votes_per_pair is None or votes_per_pair >= len(names) - 2:
        return list(combinations(names, min(3, len(names))))
    chosen: dict[frozenset[str], tuple[str, ...]] = {}
    votes: Counter[frozenset[str]] = Counter()
    generator = stream(briefing.repeat, "triplets")
    for a, b in combinations(names, 2):
        while votes[frozenset((a, b))] < votes_per_pair:
            thirds = [names[i] for i in generator.permutation(len(names)) if names[i] not in (a, b)]
            unused = [c for c in thirds if frozenset((a, b, c)) not in chosen]
            third = min(unused, key=lambda c: votes[frozenset((a, c))] + votes[frozenset((b, c))])
            chosen[frozenset((a, b, third))] = (a, b, third)
            votes.update(map(frozenset, combinations((a, b, third), 2)))
    return list(chosen.values())


def _question(questioner: Questioner, briefing: Briefing, triple: Sequence[str]) -> Question[set[Pair]]:
    prompt = briefing.prompt(
        "triplet",
        triple,
        reply='Reply with a JSON object that has "reason" (one or two sentences) and then "edges" '
        '(a list, which may be empty, of objects with a "cause" and an "effect").',
    )

    def read(reply: Mapping[str, Any]) -> set[Pair]:
        found = [(briefing.find(cause), briefing.find(effect)) for cause, effect in edges_in(reply["edges"])]
        questioner.counts["llm_invented_names"] += sum(edge.count(None) for edge in found)
        edges = {(a, b) for a, b in permutations(triple, 2) if (a, b) in found}
        if found and not edges:
            raise Unusable("none of its edges joined two of the variables in question")
        return edges

    return Question(
        prompt,
        object_of(reason=TEXT, edges=edges_of(one_of(triple))),
        read,
        repeat=briefing.repeat,
        subject=", ".join(triple),
    )
