"""This module gives a method its LLM or its expert outside a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import field_validator

from causal_tasks.discovery.expert_settings import LLM_EXPERT, USER_EXPERT
from causal_tasks.discovery.services import Services
from causal_tasks.discovery.tags import LlmUse
from causal_tasks.errors import InputError
from causal_tasks.io.workspace_folder import resolve_workspace_folder
from causal_tasks.io.yaml_files import replace_items
from causal_tasks.llm.gateway.local import open_workspace_chat
from causal_tasks.llm.prompts.templates import read_templates
from causal_tasks.llm.prompts.topic import Topic
from causal_tasks.llm.retrieval import RetrievalSettings
from causal_tasks.llm.settings import Llm
from causal_tasks.parameters import Parameters, Text, validate
from causal_tasks.priors.conversion import resolve_prior
from causal_tasks.priors.elicitation.local import elicit_locally
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.priors.elicitation.strategy import Strategy
from causal_tasks.priors.prior import Prior

_PRIOR_ALONE_ADVICE = "To run it on a prior alone, give it one and set `global_phase` to false."
RETRIEVAL_WITH_PRIOR_MESSAGE = (
    "`retrieval` informs the LLM's own tables, so it cannot go with a `prior`. Leave one out."
)


class LlmOptions(Parameters):
    """These are the keywords that `discover` takes for a method that may ask an LLM.

    Attributes:
        llm: The model's settings, or only its name.
        retrieval: The documents whose passages inform the prior that the method asks for.
        prompt: A file of templates that replace the built-in prompts.
        domain: The field of study, as the prompts name it.
        descriptions: The meaning of each variable, by name.
        workspace: The folder in which replies are cached.
        offline: Whether to use cached replies only.
    """

    llm: Llm | None = None
    retrieval: RetrievalSettings | None = None
    prompt: Path | None = None
    domain: Text | None = None
    descriptions: dict[str, Text] | None = None
    workspace: Path | None = None
    offline: bool = False

    @field_validator("llm", mode="before")
    @classmethod
    def _expand_model_name(cls, llm: Any) -> Any:
        return {"model": llm} if isinstance(llm, str) else llm

    def elicit_own_prior(
        self, name: str, llm_use: LlmUse, has_prior: bool, topic: Topic, constraints: Prior | None
    ) -> tuple[ElicitedPrior | None, Topic]:
        """Ask the LLM for a prior, if the method wants one and was given none.

        Args:
            name: The method's name, for messages.
            llm_use: What the method asks of an LLM.
            has_prior: Whether the user gave a prior. Tiers do not count as one.
            topic: The study and its variables.
            constraints: The edges that are already known to be present or absent.

        Returns:
            The elicited prior or None, and the topic with the templates of the method's other questions.

        Raises:
            InputError: If the method needs an LLM and has none, or if `retrieval` comes with a prior.
        """
        own_prior = None if has_prior else llm_use.own_prior
        if has_prior and self.retrieval:
            raise InputError(RETRIEVAL_WITH_PRIOR_MESSAGE)
        if self.llm is None and llm_use.expert == LLM_EXPERT:
            raise InputError("The expert 'llm' needs a model. Give `llm` its name.")
        if self.llm is None and not llm_use.expert and (own_prior or llm_use.max_calls(len(topic.variables))):
            raise InputError(describe_missing_llm(name, llm_use, "give it one with `llm=` or --llm"))

        strategy = None if own_prior is None else validate(Strategy, own_prior, "the prior")
        strategy_prompts = strategy.prompts if strategy else ()
        templates = read_templates(self.prompt, [*llm_use.prompts, *strategy_prompts])
        elicited = None
        if self.llm and strategy:
            prior_topic = topic.select_templates(templates, strategy_prompts)
            elicited = elicit_locally(
                self.llm, prior_topic, strategy, self.workspace, self.offline, self.retrieval, constraints
            )
        return elicited, topic.select_templates(templates, llm_use.prompts)

    @contextmanager
    def open_services(self, topic: Topic, expert: Prior | None) -> Iterator[Services]:
        """Yield the services of a run. They include a chat with the LLM, unless a prior stands in as the expert."""
        if self.llm is None or expert is not None:
            yield Services(topic=topic, expert=expert)
        else:
            with open_workspace_chat(self.llm, resolve_workspace_folder(self.workspace), self.offline) as chat:
                yield Services(chat, topic)


def describe_missing_llm(name: str, llm_use: LlmUse, remedy: str) -> str:
    """Return the message for a method that has no LLM. `remedy` says how to give it one."""
    message = f"The method {name!r} needs an LLM: {remedy}."
    is_agent = llm_use.own_prior or llm_use.prompts
    return f"{message} {_PRIOR_ALONE_ADVICE}" if is_agent else message


def extract_expert_prior(parameters: Mapping[str, Any], names: Sequence[str]) -> tuple[dict[str, Any], Prior | None]:
    """Take a prior that stands in as the expert out of the parameter `ask`, whose `expert` must be text.

    Returns:
        The parameters, with a label in place of that prior, and the prior over these names. The prior is None if
        there is no expert, or if the expert is the user or the LLM.

    Raises:
        InputError: If the expert is the path of a file that does not exist.
    """
    ask = parameters.get("ask")
    if not isinstance(ask, Mapping):
        return dict(parameters), None
    expert = ask.get("expert")
    if expert is None or (isinstance(expert, str) and expert in (USER_EXPERT, LLM_EXPERT)):
        return dict(parameters), None
    if isinstance(expert, str) and not Path(expert).expanduser().exists():
        raise InputError(f"The `expert` must be 'me', 'llm' or a prior file, and there is no file {expert!r}.")
    labelled_ask = replace_items(ask, {**ask, "expert": "a prior"})
    return {**parameters, "ask": labelled_ask}, resolve_prior(expert, list(names))


def merge_prior_metrics(method_metrics: Mapping[str, float], prior_metrics: Mapping[str, float]) -> dict[str, float]:
    """Return a method's metrics together with those of eliciting its prior.

    If both called an LLM, their `llm_` metrics are summed. The cost is then left out unless both know theirs.
    """
    merged = {**method_metrics, **prior_metrics}
    if "llm_calls" not in method_metrics or not prior_metrics:
        return merged
    for name, value in prior_metrics.items():
        if name.startswith("llm_"):
            merged[name] = method_metrics.get(name, 0) + value
    if "llm_usd" not in method_metrics or "llm_usd" not in prior_metrics:
        merged.pop("llm_usd", None)
    return merged


def sum_prior_metrics(priors: Sequence[ElicitedPrior]) -> dict[str, float]:
    """Return the metrics of eliciting all the LLMs' priors that one prior rests on."""
    total: dict[str, float] = {}
    for elicited in priors:
        earlier_embedding_tokens = total.get("embedding_tokens", 0)
        total = merge_prior_metrics(total, elicited.metrics)
        if "embedding_tokens" in elicited.metrics:
            total["embedding_tokens"] += earlier_embedding_tokens
    if len(priors) > 1:
        unknown_pairs = [set(elicited.prior.unknown()) for elicited in priors]
        total["prior_unknown_pairs"] = len(set.intersection(*unknown_pairs))
    return total
