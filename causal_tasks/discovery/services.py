"""What a method may draw on beyond its data. The defaults work in this process; a sweep backs them with actors."""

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
    number: int
    graph: Graph
    metrics: Mapping[str, float]
    files: Mapping[str, bytes]

    def paths(self) -> dict[str, bytes]:
        return {f"iterations/{self.number:03}/{name}": content for name, content in self.files.items()}


def train_in_this_process(families: Sequence[Family]) -> list[tuple[FittedMechanism, bool]]:
    from causal_tasks.dscm.local import train_locally
    from causal_tasks.dscm.training.devices import choose_device

    return train_locally(choose_device(), families)


@dataclass(frozen=True)
class Services:
    """`on_iteration` may add to what it is shown. `expert` has the answers of one that is no LLM."""

    chat: Chat | None = None
    topic: "Topic | None" = None
    trainer: Trainer = train_in_this_process
    on_iteration: Callable[[Iteration], Iteration] = lambda iteration: iteration
    expert: Prior | None = None
    workers: Workers = field(default_factory=Workers)
    progress: Progress = ignore_progress

    def llm(self) -> "tuple[Chat, Topic]":
        if self.chat is None or self.topic is None:
            raise InputError("This method needs an LLM. Give it `llm`.")
        return self.chat, self.topic
