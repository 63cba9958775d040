"""This module defines the code that a plan's workers load before their first trial."""

from collections.abc import Iterable
from functools import partial

from causal_tasks.errors import quote_names
from causal_tasks.libraries import Library, use_libraries
from causal_tasks.methods.registry import load_methods
from causal_tasks.plug_ins.loading import import_plug_in, install_sources
from causal_tasks.plug_ins.sources import Sources
from cluster.execution.startup import Startup
from sweeps.tasks.plan import Plan


def make_startup(plan: Plan, libraries: list[Library]) -> Startup:
    """Return the steps that give a worker the plan's plug-ins, as they were hashed, and warm its methods up."""
    folder = str(plan.spec.folder)
    plug_ins = sorted(name for name in plan.list_plug_ins() if ":" in name)
    methods = sorted({name for trial in plan.trials for name in trial.list_methods_to_load()})
    loaded_names = dict.fromkeys([*plug_ins, *methods])
    return Startup(
        load_code=partial(_load_code, plan.code, libraries, plug_ins, folder),
        warm_up=partial(load_methods, methods, folder),
        seconds=plan.spec.settings.limits.start_seconds,
        subject=quote_names(loaded_names) or Startup.subject,
    )


def _load_code(code: Sources, libraries: list[Library], plug_ins: Iterable[str], folder: str) -> None:
    """Give this worker the driver's libraries and plug-in sources, and import the plug-ins."""
    use_libraries(libraries)
    install_sources(code)
    for name in plug_ins:
        import_plug_in(name, "plug-in", folder)
