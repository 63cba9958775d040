"""Asking an LLM for a prior, once for all the trials that need it."""

from dataclasses import dataclass

from causal_tasks.priors.elicitation.recipe import Elicitation, ElicitedPrior
from cluster.resources import IO_BOUND, Resources
from cluster.task import Services, Task


@dataclass(frozen=True, eq=False)
class PriorTask(Task):
    """`llms` are the one that is asked, and any that embeds documents. Repeats go side by side on `threads`."""

    is_llm_only = True
    key: str
    elicitation: Elicitation
    llms: tuple[str, ...] = ()
    threads: int = 1
    resources: Resources = IO_BOUND

    def run(self, services: Services) -> ElicitedPrior:
        return self.elicitation.run(services.chats[0], services.chats[-1], self.threads)
