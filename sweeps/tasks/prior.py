"""Asking an LLM for a prior, once for all the trials that need it."""

from dataclasses import dataclass

from causal_tasks.priors.elicitation.eliciting import Elicitation, Elicited
from cluster.resources import WAITING, Resources
from cluster.task import Services, Task


@dataclass(frozen=True, eq=False)
class PriorTask(Task):
    """`llms` are the one that is asked, and any that embeds documents. Repeats go side by side on `threads`."""

    only_asks = True
    key: str
    elicitation: Elicitation
    llms: tuple[str, ...] = ()
    threads: int = 1
    resources: Resources = WAITING

    def run(self, services: Services) -> Elicited:
        return self.elicitation.run(services.chats[0], services.chats[-1], self.threads)
