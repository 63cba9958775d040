"""This module defines what a method may use beyond its data: workers, an LLM, an expert and a trainer.

The defaults work in this process. A sweep backs them with actors.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from causal_tasks.dscm.family import Family, FittedMechanism, Trainer
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.llm.chat import Chat
from causal_tasks.priors.prior import Prior
from causal_tasks.runtime.progress import Progress, ignore_progress
from causal_tasks.runtime.workers import Workers

if TYPE_CHECKING:
    from causal_tasks.llm.prompts.topic import Topic


@dataclass(frozen=True)
class Iteration:
    """An `Iteration` holds the graph, the metrics and the files of one step of a method. Numbers start at 0."""

    number: int
    graph: Graph
    metrics: Mapping[str, float]
    files: Mapping[str, bytes]

    def get_files_by_path(self) -> dict[str, bytes]:
        """Return the iteration's files by their paths among the files of the whole run."""
        return {f"iterations/{self.number:03}/{name}": content for name, content in self.files.items()}


def train_in_this_process(families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
    """Train the mechanisms of these families in this process. This is the default `Trainer`."""
    # These modules load torch, which most runs never need.
    from causal_tasks.dscm.local import train_locally
    from causal_tasks.dscm.training.devices import choose_device

    return train_locally(choose_device(), families)


@dataclass(frozen=True)
class Services:
    """`Services` connect a method to whatever lies outside it.

    Attributes:
        chat: The function that sends requests to the LLM, if there is one.
        topic: The study and its variables, as prompts and questions describe them.
        trainer: The function that trains the mechanisms of deep SCMs.
        on_iteration: A function that is shown each reported iteration and returns it, perhaps with more metrics or
            files.
        expert: The answers of an expert that is not an LLM.
        workers: The processes among which the method may divide its work.
        progress: The function to which the method reports how far it has got.
    """

    chat: Chat | None = None
    topic: "Topic | None" = None
    trainer: Trainer = train_in_this_process
    on_iteration: Callable[[Iteration], Iteration] = lambda iteration: iteration
    expert: Prior | None = None
    workers: Workers = field(default_factory=Workers)
    progress: Progress = ignore_progress

    def llm(self) -> "tuple[Chat, Topic]":
        """Return the chat with the LLM and the topic of its prompts, or raise `InputError` if there is no LLM."""
        if self.chat is None or self.topic is None:
            raise InputError(
                "This method asks an LLM, but has none. Declare its calls with `Method(llm_calls=...)`, and give it "
                "an LLM under `llms`, with --llm, or with `discover(llm=...)`."
            )
        return self.chat, self.topic
