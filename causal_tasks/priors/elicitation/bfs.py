"""This strategy grows a graph breadth first from the variables that have no cause (Jiralerspong et al., 2024)."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import networkx as nx

from causal_tasks.llm.chat import estimate_tokens
from causal_tasks.llm.prompts.answers import (
    TEXT_SCHEMA,
    build_enum_schema,
    build_list_schema,
    build_object_schema,
    format_as_json,
    parse_name_list,
)
from causal_tasks.llm.prompts.questions import Explanation, Question, Questioner
from causal_tasks.llm.prompts.reply_json import UnusableReply
from causal_tasks.llm.prompts.topic import Briefing
from causal_tasks.priors.votes import Vote

# An answer has this many tokens for its reason, as well as room to list every option.
_BASE_ROOM = 512


def ask_breadth_first(questioner: Questioner, briefing: Briefing) -> Iterator[Vote]:
    """Ask which variables have no cause, and then for the direct effects of each variable in turn.

    A variable that the search does not reach is expanded too, or its effects would count as absent without having been
    asked about. An edge that would close a cycle is refused, unless the variables are time series.

    Yields:
        A vote of 0 or 1 on each edge that an answer covers, in the names that the model sees.
    """
    names = briefing.names
    roots, _ = _ask_for_names(questioner, briefing, "roots", options=names)
    queue = deque(roots or ())
    unexpanded = dict.fromkeys(names)
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    while unexpanded:
        cause = queue.popleft() if queue else next(iter(unexpanded))
        if cause not in unexpanded:
            continue
        del unexpanded[cause]
        candidates = [name for name in names if name != cause and briefing.is_undecided(cause, name)]
        if not candidates:
            continue
        effects, explanation = _ask_for_effects(questioner, briefing, graph, cause, candidates)
        if effects is None:
            continue
        effects = [effect for effect in effects if briefing.is_undecided(cause, effect)]
        ancestors = () if briefing.is_series else nx.ancestors(graph, cause)
        accepted = [effect for effect in effects if effect != cause and effect not in ancestors]
        questioner.counts["llm_refused_cycles"] += len(effects) - len(accepted)
        graph.add_edges_from((cause, effect) for effect in accepted)
        queue.extend(accepted)
        for candidate in candidates:
            yield Vote((cause, candidate), candidate in accepted, explanation)


def _ask_for_effects(
    questioner: Questioner, briefing: Briefing, graph: nx.DiGraph, cause: str, candidates: Sequence[str]
) -> tuple[list[str] | None, Explanation]:
    """Ask which candidates `cause` directly affects, and show the model the edges that it has given so far."""
    edges = ""
    if graph.edges:
        edge_list = format_as_json(list(graph.edges))
        edges = f"Edges so far, as [cause, effect]: {edge_list}\n\n"
    limits = ""
    if len(candidates) < len(briefing.names) - 1:
        candidate_list = format_as_json(candidates)
        limits = f" Consider only {candidate_list}."
    return _ask_for_names(
        questioner, briefing, "effects", candidates, cause=format_as_json(cause), edges=edges, limits=limits
    )


def _ask_for_names(
    questioner: Questioner, briefing: Briefing, key: str, options: Sequence[str], **fields: str
) -> tuple[list[str] | None, Explanation]:
    """Ask for a list of variables. `key` names both the template, which `fields` fill, and the list in the reply."""

    def read(reply: Mapping[str, Any]) -> list[str]:
        matches = [briefing.find(name) for name in parse_name_list(reply[key])]
        questioner.counts["llm_invented_names"] += matches.count(None)
        if matches and not any(matches):
            raise UnusableReply("it named none of the study's variables")
        return [name for name in briefing.names if name in matches]

    reply_format = (
        f'Reply with a JSON object that has "reason" (one or two sentences) and then "{key}" '
        "(a list of variable names, spelt as above, which may be empty)."
    )
    question = Question(
        prompt=briefing.format_prompt(key, (), reply=reply_format, **fields),
        schema=build_object_schema(reason=TEXT_SCHEMA, **{key: build_list_schema(build_enum_schema(options))}),
        read=read,
        room=_BASE_ROOM + 2 * estimate_tokens(format_as_json(options)),
        repeat=briefing.repeat,
        subject=f"{key} of {fields.get('cause', 'the graph')}",
    )
    return questioner.ask_with_explanations([question])[0]
