"""This module asks an LLM for a prior, once for all the trials that need it."""

from dataclasses import dataclass

from causal_tasks.priors.elicitation.recipe import Elicitation, ElicitedPrior
from cluster.resources import IO_BOUND, Resources
from cluster.task import Services, Task


@dataclass(frozen=True, eq=False)
class PriorTask(Task):
    """A `PriorTask` asks an LLM for one prior.

    Attributes:
        key: The key under which the prior is stored.
        elicitation: The model to ask, and the questions to put to it.
        llms: The name of the LLM that is asked, followed by that of the embedder if documents are retrieved.
        threads: The number of repeats that may run side by side.
        resources: What the task reserves, which by default is nothing.
    """

    is_llm_only = True
    key: str
    elicitation: Elicitation
    llms: tuple[str, ...] = ()
    threads: int = 1
    resources: Resources = IO_BOUND

    def run(self, services: Services) -> ElicitedPrior:
        """Ask the questions, and return the prior that the answers give."""
        chat = services.chats[0]
        embedder = services.chats[-1]
        return self.elicitation.run(chat, embedder, self.threads)
