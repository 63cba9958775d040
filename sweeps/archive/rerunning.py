"""This module runs an archive's trials in a new workspace, offline, and apart from the reader's own settings."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from causal_tasks.data.catalogue.downloads import CACHE_VARIABLE
from causal_tasks.llm.credential_finder import list_secret_variables
from causal_tasks.llm.gateway.cache import ReplyCache
from causal_tasks.llm.gateway.cache_files import import_file
from causal_tasks.priors.elicitation.recipe import ElicitedPrior
from causal_tasks.records import Outcome
from sweeps.execution.dispatch import Dispatcher
from sweeps.execution.options import RunOptions
from sweeps.execution.progress import Progress
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.trial import collect_prior_keys

# These variables would give an LLM another endpoint than the author's, and so give its trials other keys.
_ENDPOINT_SUFFIXES = ("_BASE_URL", "_API_BASE", "_RUNTIME_ENDPOINT")
_SERVER_VARIABLES = ("MLFLOW_TRACKING_URI", "RAY_ADDRESS")


class Rerun(NamedTuple):
    """A `Rerun` holds the new outcomes of trials, and the priors that the replies gave, each by key."""

    outcomes: Mapping[str, Outcome]
    priors: Mapping[str, ElicitedPrior | None]


@contextmanager
def isolate(folder: Path, workspace: Workspace) -> Iterator[None]:
    """Work in the spec's folder during the block, without the reader's keys, endpoints, servers and workspace.

    This prevents accidents. It is no sandbox, since the author's code can still do whatever the reader can.
    """
    environment = dict(os.environ)
    search_path = list(sys.path)
    endpoints = [name for name in os.environ if name.endswith(_ENDPOINT_SUFFIXES)]
    # Ray's token is for the Ray that this command starts.
    secrets = [name for name in list_secret_variables("") if not name.startswith("RAY_")]
    for name in (*secrets, *endpoints, *_SERVER_VARIABLES):
        os.environ.pop(name, None)
    os.environ["CAUSAL_SWEEPS_WORKSPACE"] = str(workspace.folder)
    if cache := os.environ.get(CACHE_VARIABLE):
        os.environ[CACHE_VARIABLE] = str(Path(cache).expanduser().absolute())
    try:
        with chdir(folder):
            yield
    finally:
        sys.path[:] = search_path
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def import_replies(path: Path, workspace: Workspace) -> None:
    """Put an archive's replies into a workspace's cache. Raise `InputError` if their file is damaged."""
    with ReplyCache(workspace.folder, write=True) as cache:
        import_file(cache, path)


def rerun_trials(plan: Plan, workspace: Workspace, cpus: int | None, shows_progress: bool) -> Rerun:
    """Run all of a plan's trials from the workspace's cache of replies, on at most `cpus` CPUs."""
    options = RunOptions(cpus=cpus, progress=shows_progress, offline=True)
    # The number of CPUs that a trial has changes no result.
    limit = cpus or os.cpu_count() or 1
    trials = [
        replace(trial, resources=trial.resources._replace(cpus=min(trial.resources.cpus, limit)))
        for trial in plan.trials
    ]
    plan = replace(plan, trials=trials)
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        ledger.register(plan.name, plan.spec.text, {}, trials)
        with (
            Progress(len(trials), 0, 0, shown=shows_progress) as progress,
            Dispatcher(plan, workspace, ledger, options, None, progress) as dispatcher,
        ):
            dispatcher.add(trials)
            progress.start_clock()
            for records in dispatcher.iterate_records():
                progress.note(dispatcher.note)
                progress.advance(Counter(record.outcome.status for record in records))
        outcomes = {record.key: record.outcome for record in ledger.read_records(plan.name)}
        prior_keys = collect_prior_keys(trials)
        return Rerun(outcomes, {key: ledger.read_elicited_prior(key) for key in prior_keys})
