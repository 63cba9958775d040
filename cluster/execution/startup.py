"""Getting a worker process ready for a run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from cluster.execution.limits import exit_after
from cluster.task import Failure, TaskError

# The driver gives up first, because it can say why.
_SPARE_SECONDS = 10
_lock = threading.Lock()
_steps_done: list[Callable[[], object]] = []


@dataclass(frozen=True)
class Startup:
    """What a worker does once, before its first task and outside that task's time limit.

    Attributes:
        load_code: Runs in every worker.
        warm_up: Runs after it, in the workers that compute.
        seconds: The longest that both may take.
        subject: What they load, in words for a message.
    """

    load_code: Callable[[], object] = dict
    warm_up: Callable[[], object] = dict
    seconds: float = 600
    subject: str = "their methods"

    def run(self, computes: bool, announce: Callable[[], object] = dict) -> None:
        """Take the steps that this process has not taken yet, and call `announce` first if there are any.

        Raises:
            TaskError: With a fatal failure, if a step fails.
        """
        with _lock:
            if self.load_code not in _steps_done:
                _steps_done.clear()
            wanted = (self.load_code, self.warm_up) if computes else (self.load_code,)
            steps = [step for step in wanted if step not in _steps_done]
            if not steps:
                return
            announce()
            exit_after(self.seconds + _SPARE_SECONDS)
            try:
                for step in steps:
                    step()
                    _steps_done.append(step)
            except (Exception, SystemExit) as error:
                remedy = (
                    "Every node needs causal-sweeps installed, and the libraries that a method of your own imports."
                )
                raise TaskError(Failure(f"Workers cannot start: {Failure.of(error).cause} {remedy}", "fatal")) from None
            finally:
                exit_after(None)

    def describe_hang(self) -> Failure:
        """Return the failure that ends a run whose worker has taken too long."""
        return Failure(
            f"A worker has been loading {self.subject} for {self.seconds:g} s. Check the code that runs on import or "
            "as a `warm_up`. If it needs longer, raise `start_seconds` in `limits`.",
            "fatal",
        )

    def describe_crash(self) -> Failure:
        """Return the failure that ends a run whose workers die as they start."""
        return Failure(f"Workers keep dying as they load {self.subject}. Check the code that runs on import.", "fatal")
