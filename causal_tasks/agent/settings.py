"""The agent's parameters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.families import OnSeries
from causal_tasks.dscm.description import Description
from causal_tasks.dscm.fitting import check_fit
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.variables import counts_revision
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.names import NameMatcher
from causal_tasks.parameters import Texts
from causal_tasks.priors.prior import PriorThreshold


class CmaParameters(OnSeries):
    global_phase: bool = Field(default=True, description="the LLM drafts and amends the whole graph")
    per_node: bool = Field(default=False, description="the global phase takes one call for each node")
    local_phase: bool = Field(default=True, description="each pair is amended from the tables")
    memory: bool = Field(default=True, description="the global phase reads the LLM's note on the last change")
    fit: Literal["dscm", "linear", "none"] = "dscm"
    decide: Literal["sample", "threshold"] = "sample"
    prior_threshold: PriorThreshold = 0.5
    repeats: int = Field(default=1, ge=1, le=1000, description="times that the LLM is asked for the tables")
    max_iterations: int = Field(default=10, ge=1, le=1000, description="the first hypothesis included")
    patience: int = Field(default=3, ge=1, description="iterations without gain before it stops")
    chains: Literal["none", "auto"] = "none"
    verify: bool = Field(default=False, description="accept a change only if held-out rows bear it out")
    margin: float = Field(default=2, ge=1, description="standard errors that an edge against the LLM must gain")
    folds: int = Field(default=2, ge=2, le=10, description="parts into which `verify` splits the rows")
    training: dict[str, Any] = Field(default={}, description="settings of the DSCMs, such as {epochs: 100}")
    watch: Texts = Field(default=(), description="nodes whose tables are reported as metrics")

    @model_validator(mode="before")
    @classmethod
    def _drop_what_cannot_matter(cls, given: Any) -> Any:
        """Only the global phase reads the memory. So the cells of an ablation that would be alike run once."""
        if isinstance(given, Mapping) and given.get("global_phase") is False:
            return {**given, "memory": False, "per_node": False}
        return given

    @field_validator("training")
    @classmethod
    def _check_training(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "form" in given:
            raise ValueError("`fit` sets the form")
        try:
            checked = Training.of(given)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return {name: getattr(checked, name) for name in sorted(given)}

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.fit == "none" and (self.verify or self.chains == "auto"):
            raise ValueError("`verify` and `chains` judge by the fit, so `fit` cannot be 'none'")
        if not (self.global_phase or self.local_phase or self.verify):
            raise ValueError("nothing would propose an edge; switch on `global_phase`, `local_phase` or `verify`")
        if self.bootstrap:
            raise ValueError("an agent takes no `bootstrap`; run it under several seeds")
        return self

    def dscm_settings(self) -> Training:
        return replace(Training.of(self.training), form="linear" if self.fit == "linear" else "flow")

    def check_data(self, dataset: Dataset) -> None:
        if self.fit != "none":
            shares = self.dscm_settings().held_out, 1 / self.folds
            for share in shares if self.verify else shares[:1]:
                check_fit(dataset, Description.of_graph(Graph(dataset.variables)), Training(held_out=share))
        self.watched(dataset)
        self.check_series(dataset)
        if dataset.design.steps is not None and (self.chains == "auto" or dataset.images):
            raise InputError("On a series this method takes neither images nor `chains`: feedback has edges both ways.")

    def revision(self, dataset: Dataset) -> str:
        return "" if self.fit == "none" else counts_revision(dataset)

    def watched(self, dataset: Dataset) -> list[str]:
        matcher = NameMatcher(dataset.variables)
        return [matcher.require(name, "`watch`", "the data") for name in self.watch]

    def most_llm_calls(self, variables: int) -> int:
        amendments = self.max_iterations * (variables if self.per_node else 1)
        return amendments + self.memory * (self.max_iterations - 1) if self.global_phase else 0

    def own_prior(self) -> dict[str, Any] | None:
        return {"strategy": "probabilities", "repeats": self.repeats} if self.local_phase else None
