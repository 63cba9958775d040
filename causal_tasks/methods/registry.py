"""This module finds a method by its name or its import path. A method's module is imported only when needed."""

from collections.abc import Iterable

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError, suggest_name
from causal_tasks.plug_ins.loading import hash_source, import_plug_in

BUILTIN_METHODS = {
    "pc": "causal_tasks.methods.constraint_based.pc:PC",
    "pc_prior": "causal_tasks.methods.constraint_based.pc:PC_PRIOR",
    "calibrated": "causal_tasks.methods.calibrated.method:CALIBRATED",
    "prior_average": "causal_tasks.methods.baselines.prior_average:PRIOR_AVERAGE",
    "cma": "causal_tasks.methods.cma.method:CMA",
    "fci": "causal_tasks.methods.constraint_based.fci:FCI",
    "ges": "causal_tasks.methods.score_based.ges:GES",
    "boss": "causal_tasks.methods.score_based.boss:BOSS",
    "flop": "causal_tasks.methods.score_based.flop:FLOP",
    "ica_lingam": "causal_tasks.methods.functional.lingam:ICA_LINGAM",
    "direct_lingam": "causal_tasks.methods.functional.direct_lingam:DIRECT_LINGAM",
    "anm": "causal_tasks.methods.functional.anm:ANM",
    "notears": "causal_tasks.methods.continuous.notears:NOTEARS",
    "dag_gnn": "causal_tasks.methods.continuous.dag_gnn:DAG_GNN",
    "dagma": "causal_tasks.methods.continuous.dagma:DAGMA",
    "golem": "causal_tasks.methods.continuous.golem:GOLEM",
    "cam": "causal_tasks.methods.functional.additive.cam:CAM",
    "score": "causal_tasks.methods.functional.additive.score:SCORE",
    "tcdf": "causal_tasks.methods.time_series.tcdf:TCDF",
    "granger": "causal_tasks.methods.time_series.granger:GRANGER",
    "var_lingam": "causal_tasks.methods.time_series.var_lingam:VAR_LINGAM",
    "pcmci_plus": "causal_tasks.methods.time_series.pcmci_plus:PCMCI_PLUS",
    "gies": "causal_tasks.methods.score_based.gies:GIES",
    "grasp": "causal_tasks.methods.score_based.grasp:GRASP",
    "hc": "causal_tasks.methods.score_based.hc:HC",
    "gfci": "causal_tasks.methods.score_based.gfci:GFCI",
    "cdnod": "causal_tasks.methods.constraint_based.cdnod:CDNOD",
    "rcd": "causal_tasks.methods.functional.rcd:RCD",
    "lpcmci": "causal_tasks.methods.time_series.lpcmci:LPCMCI",
    "empty": "causal_tasks.methods.baselines.controls:EMPTY",
    "random": "causal_tasks.methods.baselines.controls:RANDOM",
    "var_sort": "causal_tasks.methods.baselines.var_sort:VAR_SORT",
    "true_cpdag": "causal_tasks.methods.baselines.controls:TRUE_CPDAG",
    "prior_only": "causal_tasks.methods.baselines.prior_only:PRIOR_ONLY",
    "command": "causal_tasks.methods.command.method:COMMAND",
}


def find_method(name: str | Method, folder: str | None = None) -> Method:
    """Return the method that `name` stands for.

    Args:
        name: The name of a built-in method, an import path `package.module:name`, or a `Method` itself.
        folder: A folder in which the module of an import path may also lie.

    Raises:
        InputError: If the name is unknown, or does not lead to a `Method`.
    """
    if isinstance(name, Method):
        return name
    if not isinstance(name, str):
        raise InputError(f"A method is a name or a `causal_tasks.Method`, got {type(name).__name__}.")
    if name in BUILTIN_METHODS:
        method = import_plug_in(BUILTIN_METHODS[name], "method", None)
    elif ":" in name:
        method = import_plug_in(name, "method", folder)
    else:
        raise InputError(f"Unknown method {name!r}. {suggest_name(name, BUILTIN_METHODS)}")
    if not isinstance(method, Method):
        raise InputError(f"{name!r} is a {type(method).__name__}. Wrap it: `causal_tasks.Method(run=...)`.")
    return method


def get_method_name(method: str | Method) -> str:
    """Return the name by which messages call the method."""
    if isinstance(method, str):
        return method
    return getattr(method.run, "__name__", "your own")


def load_methods(names: Iterable[str], folder: str) -> None:
    """Import the methods, and run the `warm_up` of those that have one."""
    for name in names:
        if warm_up := find_method(name, folder).warm_up:
            warm_up()


def compute_method_version(name: str) -> str:
    """Return the version that stands for the method's behaviour in a trial's key.

    The version of a user's own method also changes with its source, and with the source of what it imports.
    """
    version = str(find_method(name).version)
    if name in BUILTIN_METHODS:
        return version
    source_hash = hash_source(name)
    return f"{version}-{source_hash}" if source_hash else version
