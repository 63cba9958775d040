"""This module defines the agent's parameters, and the tags and the use of an LLM that follow from them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.shared_parameters import TimeSeriesParameters
from causal_tasks.discovery.tags import LlmUse, Tags
from causal_tasks.dscm.fitting import check_fit
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.io.yaml_files import replace_items
from causal_tasks.llm.prompts.templates import AGENT_PROMPTS, AGENT_QUESTION_PROMPTS
from causal_tasks.methods.calibrated.classifier.network import hash_weights
from causal_tasks.methods.calibrated.method import CALIBRATED
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import Texts
from causal_tasks.priors.prior import PriorThreshold

# Only an explicit `chains: auto` has this version. The default uses chains too, so a change to them must raise the
# version of the whole agent.
_CHAINS_VERSION = 2


class CmaParameters(TimeSeriesParameters):
    """These are the parameters of the agent, most of which switch a step of its loop on or off."""

    global_phase: bool = Field(default=True, description="the LLM drafts and amends the whole graph")
    per_node: bool = Field(default=False, description="the global phase takes one call for each node")
    local_phase: bool = Field(default=True, description="each pair is amended from the tables")
    memory: bool = Field(default=True, description="the global phase reads the LLM's note on the last change")
    fit: Literal["dscm", "linear", "none"] = Field(
        default="dscm", description="the model that scores each graph: a deep SCM, a linear one, or none"
    )
    decide: Literal["weigh", "sample", "threshold"] = Field(
        default="weigh", description="weigh the tables against the rows, sample from them, or take their likeliest edge"
    )
    robust: bool = Field(
        default=True,
        description="false weighs the tables without `calibrated`'s check; it needs `decide: weigh`",
        exclude_if=lambda robust: robust,
    )
    findings: bool = Field(
        default=True,
        description="each graph is tested as `check` does, and the findings guide the next; it needs `decide: weigh`",
    )
    questions: int | None = Field(
        default=None,
        ge=0,
        le=10_000,
        description="pairs that the LLM is asked about in an iteration; null: as many as there are variables, or "
        "none without the global phase",
    )
    prior_threshold: PriorThreshold = 0.5
    repeats: int = Field(default=1, ge=1, le=1000, description="times that the LLM is asked for the tables")
    max_iterations: int = Field(default=10, ge=1, le=1000, description="the most iterations, with the first hypothesis")
    patience: int = Field(default=3, ge=1, description="iterations without gain before it stops")
    chains: Literal["none", "auto"] | None = Field(default=None, description="null: auto, if it weighs a table's fits")
    verify: bool = Field(default=False, description="accept a change only if held-out rows bear it out")
    margin: float = Field(default=2, ge=1, description="standard errors that an edge against the LLM must gain")
    folds: int = Field(default=2, ge=2, le=10, description="parts into which `verify` splits the rows")
    training: dict[str, Any] = Field(default={}, description="settings of the DSCMs, such as {epochs: 100}")
    watch: Texts = Field(default=(), description="nodes whose tables are reported as metrics")

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, values: Any) -> Any:
        """Fill in the defaults that depend on other parameters. A value that is given is never changed."""
        if not isinstance(values, Mapping):
            return values
        filled = dict(values)
        if filled.get("global_phase") is False:
            # Only the global phase reads the memory.
            filled.setdefault("memory", False)
        if filled.get("verify"):
            # `verify` and `decide: weigh` are two ways to consult the data, and exclude each other.
            filled.setdefault("decide", "sample")
        if filled.get("decide", "weigh") != "weigh" and filled.get("chains") is None:
            filled["chains"] = "none"
        if filled.get("decide", "weigh") != "weigh" or filled.get("fit") == "none":
            filled.setdefault("findings", False)
        return replace_items(values, filled)

    @field_validator("training")
    @classmethod
    def _validate_training(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Return the given training settings as `Training` reads them, sorted by name."""
        if "form" in values:
            raise ValueError("`form` cannot be given here, because `fit` sets the form")
        try:
            training = Training.from_mapping(values)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return {name: getattr(training, name) for name in sorted(values)}

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.fit == "none" and (self.verify or self.chains == "auto"):
            raise ValueError("`verify` and `chains` judge by the fit, so `fit` cannot be 'none'")
        if self.verify and self.decide == "weigh":
            raise ValueError("`decide: weigh` checks each change itself, so it takes no `verify`")
        if self.findings and (self.decide != "weigh" or self.fit == "none"):
            raise ValueError("`findings` are weighed with the rows, so they need `decide: weigh` and a `fit`")
        if self.questions and not self.findings:
            raise ValueError("`questions` follow from `findings`, which need `decide: weigh` and a `fit`")
        if not (self.global_phase or self.local_phase or self.verify):
            raise ValueError("nothing would propose an edge; switch on `global_phase`, `local_phase` or `verify`")
        if self.bootstrap:
            raise ValueError("an agent takes no `bootstrap`; run it under several seeds")
        return self

    @property
    def asks_questions(self) -> bool:
        """This says whether the LLM is asked about single pairs as the agent runs."""
        return self.findings and (self.global_phase if self.questions is None else self.questions > 0)

    def count_questions(self, variables: int) -> int:
        """Return the most pairs that the LLM is asked about in one iteration."""
        return (self.questions or variables) if self.asks_questions else 0

    def build_training_settings(self) -> Training:
        """Return the settings with which each mechanism is trained, in the form that `fit` chooses."""
        form = "linear" if self.fit == "linear" else "flow"
        return replace(Training.from_mapping(self.training), form=form)

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` for data that cannot be fitted, or that these parameters do not suit."""
        if self.fit != "none":
            held_out_shares = [self.build_training_settings().held_out]
            if self.verify or self.decide == "weigh" or self.chains == "auto":
                # These cross-validate, and so also hold out one fold at a time.
                held_out_shares.append(1 / self.folds)
            empty_model = Description.from_graph(Graph(dataset.variables))
            for share in held_out_shares:
                check_fit(dataset, empty_model, Training(held_out=share))
        self.find_watched_nodes(dataset)
        self.check_series(dataset)
        if dataset.design.steps is not None and (self.chains == "auto" or dataset.images):
            raise InputError("On a series this method takes neither images nor `chains`: feedback has edges both ways.")

    def find_watched_nodes(self, dataset: Dataset) -> list[str]:
        """Return the variables that `watch` names, or raise `InputError` for a name that the data lack."""
        matcher = NameMatcher(dataset.variables)
        return [matcher.require(name, "`watch`", "the data") for name in self.watch]


def tag_cma(parameters: CmaParameters, dataset: Dataset) -> Tags:
    """Return the tags of the agent, which give the version of each part that these parameters use."""
    if parameters.fit == "none":
        return Tags()
    versions: dict[str, int | str] = {}
    if parameters.chains == "auto":
        versions["chains"] = _CHAINS_VERSION
    if parameters.decide == "weigh" and parameters.robust:
        versions["calibrated"] = CALIBRATED.version
        versions["weights"] = hash_weights()
    return Tags(versions=versions)


def describe_llm_use(parameters: CmaParameters) -> LlmUse:
    """Return what the agent asks of its LLM."""
    own_prior = {"strategy": "probabilities", "repeats": parameters.repeats} if parameters.local_phase else None
    prompts: tuple[str, ...] = ()
    if parameters.global_phase:
        prompts += AGENT_PROMPTS
    if parameters.asks_questions:
        prompts += AGENT_QUESTION_PROMPTS
    return LlmUse(max_calls=partial(_count_max_calls, parameters), prompts=prompts, own_prior=own_prior)


def _count_max_calls(parameters: CmaParameters, variables: int) -> int:
    """Count the calls of the global phase, and of the notes and questions in every iteration but the first."""
    revisions = parameters.max_iterations - 1
    # A pair is asked about once, in both orders.
    calls = 2 * min(revisions * parameters.count_questions(variables), math.comb(variables, 2))
    if parameters.global_phase:
        calls += parameters.max_iterations * (variables if parameters.per_node else 1)
        if parameters.memory:
            calls += revisions
    return calls
