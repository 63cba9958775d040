"""Methods by name, or by import path."""

from collections.abc import Iterable

from causal_tasks.discovery.method import Method
from causal_tasks.errors import InputError, suggestion
from causal_tasks.plug_ins.loading import hash_source, import_plug_in

BUILTIN_METHODS = {
    "pc": "causal_tasks.discovery.pc:PC",
    "pc_prior": "causal_tasks.discovery.pc:PC_PRIOR",
    "calibrated": "causal_tasks.discovery.calibrated:CALIBRATED",
    "prior_average": "causal_tasks.discovery.prior_average:PRIOR_AVERAGE",
    "cma": "causal_tasks.agent.cma:CMA",
    "fci": "causal_tasks.discovery.fci:FCI",
    "ges": "causal_tasks.discovery.score_based.ges:GES",
    "boss": "causal_tasks.discovery.score_based.boss:BOSS",
    "flop": "causal_tasks.discovery.score_based.flop:FLOP",
    "ica_lingam": "causal_tasks.discovery.non_gaussian:ICA_LINGAM",
    "direct_lingam": "causal_tasks.discovery.direct_lingam:DIRECT_LINGAM",
    "anm": "causal_tasks.discovery.anm:ANM",
    "notears": "causal_tasks.discovery.notears:NOTEARS",
    "dag_gnn": "causal_tasks.discovery.dag_gnn:DAG_GNN",
    "tcdf": "causal_tasks.discovery.tcdf:TCDF",
    "granger": "causal_tasks.discovery.temporal.granger:GRANGER",
    "var_lingam": "causal_tasks.discovery.temporal.var_lingam:VAR_LINGAM",
    "pcmci_plus": "causal_tasks.discovery.temporal.pcmci_plus:PCMCI_PLUS",
    "gies": "causal_tasks.discovery.experiments.gies:GIES",
    "empty": "causal_tasks.discovery.controls:EMPTY",
    "random": "causal_tasks.discovery.controls:RANDOM",
    "var_sort": "causal_tasks.discovery.var_sort:VAR_SORT",
    "true_cpdag": "causal_tasks.discovery.controls:TRUE_CPDAG",
    "prior_only": "causal_tasks.discovery.prior_only:PRIOR_ONLY",
}


def find_method(name: str | Method, folder: str | None = None) -> Method:
    """A built-in method, or the `Method` at `package.module:name`, which may also lie in `folder`."""
    if isinstance(name, Method):
        return name
    if not isinstance(name, str):
        raise InputError(f"A method is a name or a `causal_tasks.Method`, got {type(name).__name__}.")
    module_name, colon, attribute = BUILTIN_METHODS.get(name, name).partition(":")
    if not colon:
        raise InputError(f"Unknown method {name!r}. {suggestion(name, BUILTIN_METHODS)}")
    method = import_plug_in(f"{module_name}:{attribute}", "method", None if name in BUILTIN_METHODS else folder)
    if not isinstance(method, Method):
        raise InputError(f"{name!r} is a {type(method).__name__}. Wrap it: `causal_tasks.Method(run=...)`.")
    return method


def method_name(method: str | Method) -> str:
    """For messages."""
    return method if isinstance(method, str) else getattr(method.run, "__name__", "your own")


def load_methods(names: Iterable[str], folder: str) -> None:
    """Import them, and run the `warm_up` of those that have one."""
    for name in names:
        if warm_up := find_method(name, folder).warm_up:
            warm_up()


def method_version(name: str) -> str:
    """What names this method's behaviour in a trial's key. A user's own changes with its source, and its imports'."""
    version = str(find_method(name).version)
    return version if name in BUILTIN_METHODS or not (digest := hash_source(name)) else f"{version}-{digest}"
