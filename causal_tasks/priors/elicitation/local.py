"""This module asks an LLM for a prior in the present process, outside a sweep."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from causal_tasks.data.loading.variables import Variables
from causal_tasks.io.workspace_folder import WorkspaceLike, resolve_workspace_folder
from causal_tasks.llm.gateway.local import open_workspace_chat
from causal_tasks.llm.prompts.templates import read_templates
from causal_tasks.llm.prompts.topic import Topic, build_topic
from causal_tasks.llm.retrieval import RetrievalSettings
from causal_tasks.llm.settings import Llm
from causal_tasks.names import tidy
from causal_tasks.parameters import validate
from causal_tasks.priors.combination import combine_priors
from causal_tasks.priors.conversion import PriorLike, resolve_prior
from causal_tasks.priors.elicitation.recipe import Elicitation, ElicitedPrior
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.prior import Prior
from causal_tasks.priors.swapped_names import swap_prior_names
from causal_tasks.randomness import check_seed


def elicit(
    names: Iterable[object],
    llm: str | Mapping[str, Any],
    *,
    domain: str | None = None,
    descriptions: Mapping[str, str] | None = None,
    workspace: WorkspaceLike = None,
    offline: bool = False,
    known: PriorLike | None = None,
    series: bool = False,
    prompt: str | os.PathLike[str] | None = None,
    swap_names: bool = False,
    seed: int = 0,
    **strategy: Any,
) -> Prior:
    """Ask an LLM for a prior over `names`, such as a table's columns. Replies are cached in the workspace.

    Args:
        names: The names of the variables.
        llm: A model's name, or its settings as in a spec's `llms`.
        domain: The field that the variables come from.
        descriptions: A description of each variable, by name.
        workspace: The workspace that holds the cache of replies.
        offline: Whether to use only cached replies.
        known: A prior whose required and forbidden edges need no asking. The result is combined with it.
        series: Whether the variables are time series, between which there can be feedback.
        prompt: A file of templates to use in place of the default prompts.
        swap_names: Whether to make a control, for which the names and descriptions are dealt to other columns.
        seed: The seed of that swap.
        **strategy: The settings of a spec's `llm` prior, such as `strategy`, `repeats` and `anonymise`.

    Returns:
        A prior with the model's `reasons`. A pair on which the model gave no usable answer is unknown.

    Raises:
        InputError: For wrong settings, a refusal, an outage, a cap that is reached, a miss when offline, or
            if most questions get no usable answer.

    Example:
        >>> prior = causal_tasks.elicit(frame.columns, "openai/gpt-4o", strategy="pairwise")  # doctest: +SKIP
    """
    llm_settings = validate(Llm, {"model": llm} if isinstance(llm, str) else llm, "the LLM")
    descriptions = {str(name): text for name, text in (descriptions or {}).items()}
    variables = validate(Variables, {"domain": domain, "descriptions": descriptions}, "the variables")
    topic = build_topic([tidy(name) for name in names], variables, is_series=series)
    known_prior = resolve_prior(known, list(topic.variables))
    strategy_settings = validate(Strategy, strategy, "the prior")
    templates = read_templates(prompt, strategy_settings.prompts)
    topic = topic.select_templates(templates, strategy_settings.prompts)
    swap_seed = check_seed(seed) if swap_names else None
    elicited = elicit_locally(
        llm_settings, topic, strategy_settings, workspace, offline, known=known_prior, swap_seed=swap_seed
    )
    return combine_priors({"the LLM": elicited.prior, "`known`": known_prior}) or elicited.prior


def elicit_locally(
    llm: Llm,
    topic: Topic,
    strategy: Strategy,
    workspace: WorkspaceLike,
    offline: bool,
    retrieval: RetrievalSettings | None = None,
    known: Prior | None = None,
    swap_seed: int | None = None,
) -> ElicitedPrior:
    """Ask an LLM for a prior from validated settings, and return it with its metrics and transcript.

    Args:
        llm: The LLM's settings.
        topic: The variables, and what the model is told about them.
        strategy: The kind and the number of the questions.
        workspace: The workspace that holds the cache of replies.
        offline: Whether to use only cached replies.
        retrieval: The documents from which questions quote passages.
        known: A prior whose required and forbidden edges need no asking. It is not merged into the result.
        swap_seed: The seed under which to swap the names among the columns, for a control. Then every edge is asked.
    """
    strategy.check_size(len(topic.variables))
    folder = resolve_workspace_folder(workspace)
    documents = None
    if retrieval:
        strategy.check_retrieval()
        documents = retrieval.read(Path(retrieval.folder).expanduser())
    with ExitStack() as stack:
        chat = stack.enter_context(open_workspace_chat(llm, folder, offline))
        embedder = None
        if retrieval:
            embedder = stack.enter_context(open_workspace_chat(retrieval.embedder, folder, offline))
        elicitation = Elicitation(
            model=llm.to_model(),
            topic=topic,
            strategy=strategy,
            retrieval=documents,
            settled=strategy.find_settled_edges(known, topic.is_series) if swap_seed is None else None,
        )
        elicited = elicitation.run(chat, embedder)
    prior = elicited.prior
    if swap_seed is not None:
        prior = swap_prior_names(prior, topic.variables, swap_seed)
    return replace(elicited, prior=replace(prior, is_asked=True))
