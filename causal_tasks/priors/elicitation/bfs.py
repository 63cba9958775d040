"""Growing a graph breadth first from the variables that have no cause (Jiralerspong et al., 2024)."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import networkx as nx

from causal_tasks.llm.chat import likely_tokens
from causal_tasks.llm.prompts.answers import TEXT, list_of, names_in, object_of, one_of, written
from causal_tasks.llm.prompts.questions import Explanation, Question, Questioner
from causal_tasks.llm.prompts.reply_json import Unusable
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote


def bfs(questioner: Questioner, briefing: Briefing) -> Iterator[Vote]:
    """A variable that the search does not reach is expanded too, or its effects would be absent unasked."""
    names = briefing.names
    roots, _ = _ask(questioner, briefing, "roots", names)
    queue, unexpanded, graph = deque(roots or ()), dict.fromkeys(names), nx.DiGraph()
    graph.add_nodes_from(names)
    while unexpanded:
        cause = queue.popleft() if queue else next(iter(unexpanded))
        if cause not in unexpanded:
            continue
        del unexpanded[cause]
        if not (others := [name for name in names if name != cause and briefing.is_open(cause, name)]):
            continue
        so_far = f"Edges so far, as [cause, effect]: {written(list(graph.edges))}\n\n" if graph.edges else ""
        limits = f" Consider only {written(others)}." if len(others) < len(names) - 1 else ""
        effects, why = _ask(questioner, briefing, "effects", others, cause=written(cause), edges=so_far, limits=limits)
        if effects is None:
            continue
        effects = [effect for effect in effects if briefing.is_open(cause, effect)]
        ancestors = () if briefing.is_series else nx.ancestors(graph, cause)
        accepted = [effect for effect in effects if effect != cause and effect not in ancestors]
        questioner.counts["llm_refused_cycles"] += len(effects) - len(accepted)
        graph.add_edges_from((cause, effect) for effect in accepted)
        queue.extend(accepted)
        yield from (Vote((cause, other), other in accepted, why) for other in others)


def _ask(
    questioner: Questioner, briefing: Briefing, key: str, options: Sequence[str], **fields: str
) -> tuple[list[str] | None, Explanation]:
    form = (
        f'Reply with a JSON object that has "reason" (one or two sentences) and then "{key}" '
        "(a list of variable names, spelt as above, which may be empty)."
    )
    prompt, subject = briefing.prompt(key, (), reply=form, **fields), f"{key} of {fields.get('cause', 'the graph')}"

    def read(reply: Mapping[str, Any]) -> list[str]:
        found = [briefing.find(name) for name in names_in(reply[key])]
        questioner.counts["llm_invented_names"] += found.count(None)
        if found and not any(found):
            raise Unusable("it named none of the study's variables")
        return [name for name in briefing.names if name in found]

    schema = object_of(reason=TEXT, **{key: list_of(one_of(options))})
    room = 512 + 2 * likely_tokens(written(options))
    return questioner.explained([Question(prompt, schema, read, room, briefing.repeat, subject)])[0]
