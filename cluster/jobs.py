"""This module starts, reads and stops jobs from another machine, through a cluster's Ray Jobs server.

Ray Jobs cannot send a file back, but the dashboard serves each node's folder of logs. So a job returns a file by
writing it there and printing where it is (`offer_file`), and the client then fetches it as a log (`download`).
"""

import logging
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import ray
import requests
from ray.job_submission import JobSubmissionClient

from causal_tasks.errors import InputError
from cluster import ray_internals

# The server refuses a larger request.
MAX_PACKAGE_BYTES = 100 * 2**20
# These are the time limits for connecting and for reading.
_TIMEOUT_SECONDS = (10, 300)
_STOP_SECONDS = 60
_DOWNLOAD_SECONDS = 3600
_POLL_SECONDS = 0.3
_CHUNK_BYTES = 2**20
_OFFER_PREFIX = "offered:"
_ADDRESS_VARIABLES = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")


@dataclass(frozen=True)
class Job:
    """A `Job` holds what the server knows about one submitted job.

    Attributes:
        id: Ray's submission id.
        state: One of "pending", "running", "stopped", "succeeded" and "failed".
        started: The start time, in seconds since the epoch.
        exit_status: The exit status of the job's command, if Ray knows it.
        message: Ray's explanation of the state.
        metadata: The labels that were submitted with the job.
    """

    id: str
    state: str
    started: float
    exit_status: int | None
    message: str
    metadata: Mapping[str, str]

    @property
    def is_over(self) -> bool:
        """A job is over once it has stopped, succeeded or failed."""
        return self.state not in ("pending", "running")


class JobsClient:
    """This client talks to the Ray Jobs server at a dashboard's URL.

    Every method raises `InputError` if the server does not answer, asks for a token or refuses the request.
    """

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        if not url.startswith(("http://", "https://")) or "@" in urlsplit(url).netloc:
            raise InputError("--address must be the URL of Ray's dashboard, such as http://127.0.0.1:8265.")
        logging.getLogger("ray").setLevel(logging.ERROR)
        # Ray would let these variables overrule the address that the user named.
        hidden_variables = {name: os.environ.pop(name) for name in _ADDRESS_VARIABLES if name in os.environ}
        try:
            with self._translate_errors():
                # Try the server first, because Ray would report a missing token before a missing server.
                requests.get(f"{self._url}/api/version", timeout=_TIMEOUT_SECONDS)
                self._client: JobSubmissionClient = ray_internals.open_jobs_client(self._url, _TIMEOUT_SECONDS)
        finally:
            os.environ.update(hidden_variables)

    def submit(self, command: str, working_folder_zip: Path, metadata: Mapping[str, str]) -> str:
        """Start a job that runs `command` in the unpacked zip file, and return its id."""
        with self._translate_errors():
            runtime_env = {"working_dir": str(working_folder_zip)}
            return str(self._client.submit_job(entrypoint=command, runtime_env=runtime_env, metadata=dict(metadata)))

    def list_all(self) -> list[Job]:
        """Return all submitted jobs, with the latest last."""
        with self._translate_errors():
            jobs = [_convert_job(details) for details in self._client.list_jobs() if details.submission_id]
        return sorted(jobs, key=lambda job: job.started)

    def get(self, job: str) -> Job:
        """Return the present state of the job with that id."""
        with self._translate_errors():
            return _convert_job(self._client.get_job_info(job))

    def read_output(self, job: str) -> str:
        """Return all that the job with that id has printed so far."""
        with self._translate_errors():
            return str(self._client.get_job_logs(job))

    def download(self, job: str, file: IO[bytes]) -> None:
        """Wait until a job has called `offer_file`, copy what it offers into `file`, and remove the job.

        Raises:
            InputError: If the job ends without an offer. The message quotes the job's last line.
        """
        try:
            node_id, file_name = self._wait_for_offer(job)
            with self._translate_errors():
                response = ray_internals.request_log_file(self._client, node_id, file_name, _DOWNLOAD_SECONDS)
                response.raise_for_status()
                file.writelines(response.iter_content(_CHUNK_BYTES))
        finally:
            with suppress(InputError), self._translate_errors():
                self.stop(job)
                self._client.delete_job(job)

    def stop(self, job: str) -> None:
        """Stop the job with that id, and wait until it has ended."""
        deadline = time.monotonic() + _STOP_SECONDS
        with self._translate_errors():
            self._client.stop_job(job)
        while not self.get(job).is_over:
            if time.monotonic() > deadline:
                raise InputError(f"The job {job} has not stopped after {_STOP_SECONDS} s. See Ray's dashboard.")
            time.sleep(_POLL_SECONDS)

    def _wait_for_offer(self, job: str) -> tuple[str, str]:
        """Return the node's id and the file's name, once the job has printed them."""
        while True:
            if offer := re.search(f"{_OFFER_PREFIX} (\\S+) (\\S+)\n", self.read_output(job)):
                return offer[1], offer[2]
            if self.get(job).is_over:
                lines = self.read_output(job).splitlines()
                last_line = lines[-1].removeprefix("error: ") if lines else ""
                raise InputError(f"The workspace did not arrive. {last_line[:300]}")
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn the errors of a request into an `InputError` that says what to do."""
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"Ray at {self._url} wants its token. Put it in RAY_AUTH_TOKEN, or in ~/.ray/auth_token."
            ) from None
        except (ConnectionError, requests.RequestException):
            raise InputError(
                f"No Ray Jobs server answers at {self._url}. It is the head's dashboard, usually on port 8265."
            ) from None
        except RuntimeError as error:
            reason = " ".join(str(error).split())[-300:]
            raise InputError(f"Ray at {self._url} refused: {reason}") from None


def offer_file(write: Callable[[Path], None]) -> None:
    """Offer a file for download from within a job, and keep it until the job is stopped.

    Args:
        write: A function that writes the file to the path that it is given.
    """
    with ray.init(address="auto", log_to_driver=False):
        node_id = ray.get_runtime_context().get_node_id()
        logs_folder = ray_internals.get_logs_folder()
    # Exit by an exception, so that the temporary file is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.NamedTemporaryFile(dir=logs_folder, suffix=".zip") as file:
        path = Path(file.name)
        write(path)
        sys.stdout.write(f"{_OFFER_PREFIX} {node_id} {path.name}\n")
        time.sleep(_DOWNLOAD_SECONDS)


def _convert_job(details: Any) -> Job:
    """Convert Ray's `JobDetails`, whose times are in milliseconds."""
    return Job(
        id=details.submission_id,
        state=details.status.value.lower(),
        started=(details.start_time or 0) / 1000,
        exit_status=details.driver_exit_code,
        message=details.message or "",
        metadata=details.metadata or {},
    )
