"""Giving a method its LLM outside a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import field_validator

from causal_tasks.discovery.expert_settings import LLM, ME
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

NEEDS_LLM = "To run it on a prior alone, give it one and set `global_phase` to false."
RETRIEVAL_AND_PRIOR = "`retrieval` informs the LLM's own tables, so it cannot go with a `prior`. Leave one out."


class Consulting(Parameters):
    """The keywords that `discover` takes for a method that may ask an LLM."""

    llm: Llm | None = None
    retrieval: RetrievalSettings | None = None
    prompt: Path | None = None
    domain: Text | None = None
    descriptions: dict[str, Text] | None = None
    workspace: Path | None = None
    offline: bool = False

    @field_validator("llm", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given

    def prior_for(
        self, name: str, use: LlmUse, has_prior: bool, topic: Topic, known: Prior | None
    ) -> tuple[ElicitedPrior | None, Topic]:
        """The prior that the method asks for by itself, if it does, and the topic of its other questions."""
        strategy = None if has_prior else use.own_prior
        if has_prior and self.retrieval:
            raise InputError(RETRIEVAL_AND_PRIOR)
        if self.llm is None and use.expert == LLM:
            raise InputError("The expert 'llm' needs a model. Give `llm` its name.")
        if self.llm is None and not use.expert and (strategy or use.max_calls(len(topic.variables))):
            raise InputError(f"The method {name!r} needs an LLM with these settings. {NEEDS_LLM}")
        asking = None if strategy is None else validate(Strategy, strategy, "the prior")
        templates = read_templates(self.prompt, [*use.prompts, *(asking.prompts if asking else ())])
        asked = None
        if self.llm and asking:
            worded = topic.select_templates(templates, asking.prompts)
            asked = elicit_locally(self.llm, worded, asking, self.workspace, self.offline, self.retrieval, known)
        return asked, topic.select_templates(templates, use.prompts)

    @contextmanager
    def services(self, topic: Topic, expert: Prior | None) -> Iterator[Services]:
        if self.llm is None or expert is not None:
            yield Services(topic=topic, expert=expert)
        else:
            with open_workspace_chat(self.llm, resolve_workspace_folder(self.workspace), self.offline) as chat:
                yield Services(chat, topic)


def expert_among(parameters: Mapping[str, Any], names: Sequence[str]) -> tuple[dict[str, Any], Prior | None]:
    """The parameters with a name in place of an `ask`'s expert that is a prior, and that prior."""
    ask = parameters.get("ask")
    if (
        not isinstance(ask, Mapping)
        or (expert := ask.get("expert")) is None
        or (isinstance(expert, str) and expert in (ME, LLM))
    ):
        return dict(parameters), None
    if isinstance(expert, str) and not Path(expert).expanduser().exists():
        raise InputError(f"The `expert` must be 'me', 'llm' or a prior file, and there is no file {expert!r}.")
    return {**parameters, "ask": replace_items(ask, {**ask, "expert": "a prior"})}, resolve_prior(expert, list(names))


def with_asked(own: Mapping[str, float], asked: Mapping[str, float]) -> dict[str, float]:
    """A method's metrics with its prior's. What both spent on LLMs is summed, and a cost only if both know it."""
    if "llm_calls" not in own or not asked:
        return {**own, **asked}
    both = {name: own.get(name, 0) + value if name.startswith("llm_") else value for name, value in asked.items()}
    unknown = set() if "llm_usd" in own and "llm_usd" in asked else {"llm_usd"}
    return {name: value for name, value in {**own, **both}.items() if name not in unknown}
