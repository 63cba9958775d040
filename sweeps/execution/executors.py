"""Choosing and setting up the executor for a plan."""

import hashlib
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from causal_tasks.dscm.storage.family_store import FamilyStore
from causal_tasks.errors import InputError
from causal_tasks.libraries import find_libraries
from cluster.execution.executor import Executor, ExecutorSettings
from cluster.execution.local_executor import LocalExecutor
from cluster.training.trainer import TrainingOptions
from sweeps.execution.llm_usage import account_name
from sweeps.execution.options import RunOptions
from sweeps.execution.worker_code import make_startup
from sweeps.spec.recipes import content_key
from sweeps.tasks.plan import Plan
from sweeps.tasks.plug_ins import content_hash, plug_in_paths
from sweeps.tasks.trial import Trial


def open_executor(plan: Plan, folder: Path, options: RunOptions, keeps_work: bool) -> Executor:
    """Start Ray, unless one CPU is all that the run may use and needs."""
    libraries = find_libraries(plan.code)
    llms = {name: (llm, account_name(plan.name, name)) for name, llm in plan.llms.items()}
    settings = ExecutorSettings(
        folder,
        plan.tables,
        llms,
        options.offline,
        make_startup(plan, libraries),
        _training(plan),
        options.cpus,
        keeps_work,
        [library.name for library in libraries],
    )
    if settings.training:
        # Here, so that a damaged store is reported as such, and not as a dead actor.
        FamilyStore(folder, write=True).__exit__()
    if not _needs_ray(plan, options, settings.training):
        return LocalExecutor(settings)
    from cluster.execution.ray_executor import RayExecutor

    modules = plug_in_paths(plan.plug_ins())
    versions = [hashlib.sha256(source.content).hexdigest() for source in plan.code.values()]
    version = content_key(versions, [(str(path), content_hash(path)) for path in modules]) if modules else ""
    return RayExecutor(settings, options.address, modules, version, plan.spec.settings.limits.wait_for_nodes)


def _training(plan: Plan) -> TrainingOptions | None:
    limits = {trial.resources.seconds for trial in plan.trials if trial.resources.waits and not trial.only_asks}
    if not limits:
        return None
    wanted = plan.spec.settings.trainers.model_dump()
    if (storage := wanted["storage"]) and "://" not in storage:
        wanted["storage"] = str(plan.spec.folder / Path(storage).expanduser())
    return TrainingOptions(**wanted, seconds=None if None in limits else max(filter(None, limits)))


def _needs_ray(plan: Plan, options: RunOptions, training: TrainingOptions | None) -> bool:
    if options.cpus != 1 or options.address or ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        return True
    if training and (
        training.image_workers or (shutil.which("nvidia-smi") if training.gpus == "auto" else training.gpus)
    ):
        return True
    # Without Ray, a trial that waits runs in the driver, which a plug-in could end, and whose copy of it may be older.
    has_plug_ins = any(":" in name for name in plan.plug_ins() - {trial.method for trial in plan.trials})
    waiting = (trial for trial in plan.trials if trial.resources.waits and not trial.only_asks)
    if any(has_plug_ins or ":" in trial.method for trial in waiting):
        return True
    return any(trial.resources.gpus for trial in plan.trials)


def check_room(executor: Executor, trials: Iterable[Trial]) -> Iterator[str]:
    """Tell of each method that must wait for a node.

    Raises:
        InputError: For one that can never run.
    """
    cpus, nodes, seconds = executor.settings.cpus, executor.nodes, executor.node_seconds
    methods = {executor.to_reservation(trial.resources): trial.method for trial in trials if not trial.resources.waits}
    for wanted, method in methods.items():
        if cpus and wanted.cpus > cpus:
            raise InputError(f"{method!r} needs {wanted.cpus} CPUs, but --cpus is {cpus}. Change either.")
        if not wanted.room_on(nodes):
            if not seconds:
                raise InputError(f"{wanted.shortage_on(nodes)} Lower the `resources` of {method!r}, or add a node.")
            yield f"{wanted.shortage_on(nodes)} {method!r} waits up to {seconds:g} s for one to join."
