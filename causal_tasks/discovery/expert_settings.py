"""The `ask` of `calibrated`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from causal_tasks.parameters import Parameters, Text

ME, LLM = "me", "llm"
_BATCHES = 8


class Ask(Parameters):
    expert: Text = Field(description="a key of `priors` or `llms`; outside a sweep `me`, `llm` or a prior file")
    questions: int | None = Field(default=None, ge=0, description="the most pairs to ask about; default: one a column")
    batch: int | None = Field(default=None, ge=1, description="questions between two updates; default: an eighth")
    choose: Literal["gain", "random"] = "gain"
    answers: Text | None = Field(default=None, description="where `me` keeps its answers; default: answers.csv")

    @model_validator(mode="after")
    def _only_a_person_has_a_file(self) -> Self:
        if self.answers is not None and self.expert != ME:
            raise ValueError("`answers` is for the expert 'me'")
        return self

    def budget(self, variables: int) -> int:
        return min(variables if self.questions is None else self.questions, variables * (variables - 1) // 2)

    def batch_size(self, variables: int) -> int:
        """A person's time is dearer than an update."""
        return self.batch or (1 if self.expert == ME else max(round(self.budget(variables) / _BATCHES), 1))
