"""This module gets a worker process ready for a run."""

import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass

from cluster.execution.limits import exit_after
from cluster.task import Failure, TaskError

# A worker waits this much longer than the driver, which should give up first because it can say why.
_SPARE_SECONDS = 10
_INSTALL_ADVICE = "Every node needs causal-sweeps installed, and the libraries that a method of your own imports."
_lock = threading.Lock()
_steps_done: list[Callable[[], object]] = []


def _do_nothing() -> None:
    pass


@dataclass(frozen=True)
class Startup:
    """A `Startup` holds the steps that a worker takes once, before its first task and outside that task's time limit.

    Attributes:
        load_code: The step that every worker takes.
        warm_up: The step that follows it, in workers whose tasks are not I/O-bound.
        seconds: The time limit for both steps together.
        subject: The words that messages use for what is being loaded.
    """

    load_code: Callable[[], object] = _do_nothing
    warm_up: Callable[[], object] = _do_nothing
    seconds: float = 600
    subject: str = "their methods"

    def run(self, warms_up: bool, announce: Callable[[], object] = _do_nothing) -> None:
        """Take the steps that this process has not taken yet.

        Args:
            warms_up: Whether to take the `warm_up` step too.
            announce: A function that is called first, if any step is to be taken.

        Raises:
            TaskError: If a step fails. The failure is fatal.
        """
        with _lock:
            if self.load_code not in _steps_done:
                # This process is new, or last served another run.
                _steps_done.clear()
            all_steps = (self.load_code, self.warm_up) if warms_up else (self.load_code,)
            steps = [step for step in all_steps if step not in _steps_done]
            if not steps:
                return
            announce()
            exit_after(self.seconds + _SPARE_SECONDS)
            try:
                for step in steps:
                    step()
                    _steps_done.append(step)
            except (Exception, SystemExit) as error:
                message = f"Workers cannot start: {Failure.from_error(error).cause} {_INSTALL_ADVICE}"
                raise TaskError(Failure(message, "fatal")) from None
            finally:
                exit_after(None)
            # The libraries are now loaded. Searching their objects for cycles would add 0.1 s to some trial's time.
            if warms_up and not gc.get_freeze_count():
                gc.freeze()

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
