"""This module chooses the executor for a plan, and sets it up."""

import hashlib
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from causal_tasks.dscm.storage.family_store import FamilyStore
from causal_tasks.errors import InputError
from causal_tasks.libraries import find_libraries
from cluster.execution.executor import Executor, ExecutorSettings
from cluster.execution.local_executor import LocalExecutor
from cluster.training.trainer import TrainingOptions
from sweeps.execution.llm_usage import make_account_name
from sweeps.execution.options import RunOptions
from sweeps.execution.worker_code import make_startup
from sweeps.spec.recipes import compute_content_key
from sweeps.tasks.plan import Plan
from sweeps.tasks.plug_ins import hash_path, list_plug_in_paths
from sweeps.tasks.trial import Trial


def open_executor(plan: Plan, folder: Path, options: RunOptions, keeps_work: bool) -> Executor:
    """Return an executor on Ray, or a local one if the run may use only one CPU and needs nothing more.

    Args:
        plan: The plan to run.
        folder: The workspace.
        options: The options of this run.
        keeps_work: Whether shared work is kept for tasks that are submitted later.
    """
    libraries = find_libraries(plan.code)
    settings = ExecutorSettings(
        folder=folder,
        tables=plan.tables,
        llms={name: (llm, make_account_name(plan.name, name)) for name, llm in plan.llms.items()},
        offline=options.offline,
        startup=make_startup(plan, libraries),
        training=_make_training_options(plan),
        cpus=options.cpus,
        keeps_work=keeps_work,
        libraries=[library.name for library in libraries],
    )
    if settings.training:
        # Open the store once here, so that damage is reported as such, and not later as a dead actor.
        FamilyStore(folder, write=True).__exit__()
    if not _needs_ray(plan, options, settings.training):
        return LocalExecutor(settings)
    from cluster.execution.ray_executor import RayExecutor

    modules = list_plug_in_paths(plan.list_plug_ins())
    return RayExecutor(
        settings,
        address=options.address,
        modules=modules,
        code_version=_compute_code_version(plan, modules),
        wait_for_nodes=plan.spec.settings.limits.wait_for_nodes,
    )


def check_resources(executor: Executor, trials: Iterable[Trial]) -> Iterator[str]:
    """Yield a warning for each method that must wait for a node to join.

    Raises:
        InputError: If a method asks for resources that it can never get.
    """
    cpus = executor.settings.cpus
    nodes = executor.nodes
    wait_seconds = executor.node_wait_seconds
    methods = {
        executor.to_reservation(trial.resources): trial.method for trial in trials if not trial.resources.io_bound
    }
    for resources, method in methods.items():
        if cpus and resources.cpus > cpus:
            raise InputError(f"{method!r} needs {resources.cpus} CPUs, but --cpus is {cpus}. Change either.")
        if resources.count_slots(nodes):
            continue
        shortage = resources.describe_shortage(nodes)
        if not wait_seconds:
            raise InputError(f"{shortage} Lower the `resources` of {method!r}, or add a node.")
        yield f"{shortage} {method!r} waits up to {wait_seconds:g} s for one to join."


def _compute_code_version(plan: Plan, modules: Sequence[Path]) -> str:
    """Return a hash of the user's own code, or "" if the plan has none to send."""
    if not modules:
        return ""
    source_hashes = [hashlib.sha256(source.content).hexdigest() for source in plan.code.values()]
    module_hashes = [(str(path), hash_path(path)) for path in modules]
    return compute_content_key(source_hashes, module_hashes)


def may_train(trial: Trial) -> bool:
    """Return whether a trial may call the trainer, as any I/O-bound trial may that does more than ask an LLM."""
    return trial.resources.io_bound and not trial.is_llm_only


def _make_training_options(plan: Plan) -> TrainingOptions | None:
    """Return the spec's `trainers` with the longest time limit of any trial that may train, or None if none may."""
    time_limits = {trial.resources.seconds for trial in plan.trials if may_train(trial)}
    if not time_limits:
        return None
    trainers = plan.spec.settings.trainers.model_dump()
    storage = trainers["storage"]
    if storage and "://" not in storage:
        trainers["storage"] = str(plan.spec.folder / Path(storage).expanduser())
    seconds = None if None in time_limits else max(filter(None, time_limits))
    return TrainingOptions(**trainers, seconds=seconds)


def _needs_ray(plan: Plan, options: RunOptions, training: TrainingOptions | None) -> bool:
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if options.cpus != 1 or options.address or is_connected:
        return True
    if training and (training.image_workers or _may_train_on_gpus(training)):
        return True
    # Without Ray, an I/O-bound trial runs in the driver. A plug-in could end the driver, and the driver's copy of the
    # plug-in may be out of date.
    methods = {trial.method for trial in plan.trials}
    has_other_plug_ins = any(":" in name for name in plan.list_plug_ins() - methods)
    if any(has_other_plug_ins or ":" in trial.method for trial in plan.trials if may_train(trial)):
        return True
    return any(trial.resources.gpus for trial in plan.trials)


def _may_train_on_gpus(training: TrainingOptions) -> bool:
    if training.gpus == "auto":
        return shutil.which("nvidia-smi") is not None
    return bool(training.gpus)
