"""This module defines the parameter `ask`, with which a method such as `calibrated` questions an expert."""

from typing import Literal, Self

from pydantic import Field, model_validator

from causal_tasks.parameters import Parameters, Text

# Outside a sweep, these two names of experts stand for the user at the terminal and for the LLM.
USER_EXPERT = "me"
LLM_EXPERT = "llm"
_DEFAULT_BATCHES = 8


class AskSettings(Parameters):
    """These settings say which expert a method questions, how often, and how it chooses the pairs to ask about."""

    expert: Text = Field(description="a key of `priors` or `llms`; outside a sweep `me`, `llm` or a prior file")
    questions: int | None = Field(default=None, ge=0, description="the most pairs to ask about; default: one a column")
    batch: int | None = Field(default=None, ge=1, description="questions between two updates; default: an eighth")
    choose: Literal["gain", "random"] = "gain"
    answers: Text | None = Field(default=None, description="where `me` keeps its answers; default: answers.csv")

    @model_validator(mode="after")
    def _check_answers_file(self) -> Self:
        if self.answers is not None and self.expert != USER_EXPERT:
            raise ValueError("`answers` is for the expert 'me'")
        return self

    def count_questions(self, variables: int) -> int:
        """Return the largest number of pairs to ask about, in a table with this many variables."""
        questions = variables if self.questions is None else self.questions
        pairs = variables * (variables - 1) // 2
        return min(questions, pairs)

    def choose_batch_size(self, variables: int) -> int:
        """Return the number of questions between two updates of the graph."""
        if self.batch:
            return self.batch
        if self.expert == USER_EXPERT:
            # A person's time costs more than an update does.
            return 1
        return max(round(self.count_questions(variables) / _DEFAULT_BATCHES), 1)
