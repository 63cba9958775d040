"""The agent's parameters."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.discovery.tags import LlmUse, Tags
from causal_tasks.dscm.fitting import check_fit
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description
from causal_tasks.dscm.structure.variables import list_node_versions
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.io.yaml_files import replace_items
from causal_tasks.llm.prompts.templates import AGENT_PROMPTS
from causal_tasks.methods.calibrated.classifier.network import hash_weights
from causal_tasks.methods.calibrated.method import CALIBRATED
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import Texts
from causal_tasks.priors.prior import PriorThreshold

# Raise this when `chains: auto` gives other results.
_CHAINS_VERSION = 2


class CmaParameters(OnSeries):
    global_phase: bool = Field(default=True, description="the LLM drafts and amends the whole graph")
    per_node: bool = Field(default=False, description="the global phase takes one call for each node")
    local_phase: bool = Field(default=True, description="each pair is amended from the tables")
    memory: bool = Field(default=True, description="the global phase reads the LLM's note on the last change")
    fit: Literal["dscm", "linear", "none"] = "dscm"
    decide: Literal["weigh", "sample", "threshold"] = "weigh"
    robust: bool = Field(
        default=True,
        description="false weighs the tables without `calibrated`'s check; it needs `decide: weigh`",
        exclude_if=lambda robust: robust,
    )
    prior_threshold: PriorThreshold = 0.5
    repeats: int = Field(default=1, ge=1, le=1000, description="times that the LLM is asked for the tables")
    max_iterations: int = Field(default=10, ge=1, le=1000, description="the first hypothesis included")
    patience: int = Field(default=3, ge=1, description="iterations without gain before it stops")
    chains: Literal["none", "auto"] | None = Field(default=None, description="null: auto, if it weighs a table's fits")
    verify: bool = Field(default=False, description="accept a change only if held-out rows bear it out")
    margin: float = Field(default=2, ge=1, description="standard errors that an edge against the LLM must gain")
    folds: int = Field(default=2, ge=2, le=10, description="parts into which `verify` splits the rows")
    training: dict[str, Any] = Field(default={}, description="settings of the DSCMs, such as {epochs: 100}")
    watch: Texts = Field(default=(), description="nodes whose tables are reported as metrics")

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, given: Any) -> Any:
        """Fill in the defaults that depend on other parameters. A value that is given is never changed."""
        if not isinstance(given, Mapping):
            return given
        filled = dict(given)
        if filled.get("global_phase") is False:
            # Only the global phase reads the memory.
            filled.setdefault("memory", False)
        if filled.get("verify"):
            # `verify` and `decide: weigh` are two ways to consult the data, and exclude each other.
            filled.setdefault("decide", "sample")
        if filled.get("decide", "weigh") != "weigh" and filled.get("chains") is None:
            filled["chains"] = "none"
        return replace_items(given, filled)

    @field_validator("training")
    @classmethod
    def _check_training(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "form" in given:
            raise ValueError("`fit` sets the form")
        try:
            checked = Training.from_mapping(given)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return {name: getattr(checked, name) for name in sorted(given)}

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.fit == "none" and (self.verify or self.chains == "auto"):
            raise ValueError("`verify` and `chains` judge by the fit, so `fit` cannot be 'none'")
        if self.verify and self.decide == "weigh":
            raise ValueError("`decide: weigh` checks each change itself, so it takes no `verify`")
        if not (self.global_phase or self.local_phase or self.verify):
            raise ValueError("nothing would propose an edge; switch on `global_phase`, `local_phase` or `verify`")
        if self.bootstrap:
            raise ValueError("an agent takes no `bootstrap`; run it under several seeds")
        return self

    def dscm_settings(self) -> Training:
        return replace(Training.from_mapping(self.training), form="linear" if self.fit == "linear" else "flow")

    def check_data(self, dataset: Dataset) -> None:
        if self.fit != "none":
            shares = self.dscm_settings().held_out, 1 / self.folds
            for share in shares if self.verify or self.decide == "weigh" or self.chains == "auto" else shares[:1]:
                check_fit(dataset, Description.from_graph(Graph(dataset.variables)), Training(held_out=share))
        self.watched(dataset)
        self.check_series(dataset)
        if dataset.design.steps is not None and (self.chains == "auto" or dataset.images):
            raise InputError("On a series this method takes neither images nor `chains`: feedback has edges both ways.")

    def watched(self, dataset: Dataset) -> list[str]:
        matcher = NameMatcher(dataset.variables)
        return [matcher.require(name, "`watch`", "the data") for name in self.watch]


def tag_cma(parameters: CmaParameters, dataset: Dataset) -> Tags:
    """Return the tags of the agent, which give the version of each part that these parameters use."""
    if parameters.fit == "none":
        return Tags()
    versions: dict[str, int | str] = {**list_node_versions(dataset)}
    if parameters.chains == "auto":
        versions["chains"] = _CHAINS_VERSION
    if parameters.decide == "weigh" and parameters.robust:
        versions["calibrated"] = CALIBRATED.version
        versions["weights"] = hash_weights()
    return Tags(versions=versions)


def describe_llm_use(parameters: CmaParameters) -> LlmUse:
    """Return what the agent asks of its LLM."""
    own_prior = {"strategy": "probabilities", "repeats": parameters.repeats} if parameters.local_phase else None
    if not parameters.global_phase:
        return LlmUse(own_prior=own_prior)
    return LlmUse(max_calls=partial(_count_max_calls, parameters), prompts=AGENT_PROMPTS, own_prior=own_prior)


def _count_max_calls(parameters: CmaParameters, variables: int) -> int:
    calls = parameters.max_iterations
    if parameters.per_node:
        calls *= variables
    if parameters.memory:
        calls += parameters.max_iterations - 1
    return calls
