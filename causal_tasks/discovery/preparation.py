"""This module prepares a run: it checks that a method suits its data, its prior and the truth.

`discover`, `effect` and sweeps all prepare their runs here, so they accept and refuse the same input.
"""

from dataclasses import dataclass

from causal_tasks.data.checks import EXCLUDE_ADVICE, check_is_not_determined
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.design.checks import check_varies_within_groups
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.discovery.method import Method, MethodParameters
from causal_tasks.discovery.tags import Tags
from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.graph import Graph
from causal_tasks.priors.constraints import check_required_edges
from causal_tasks.priors.prior import Prior

# Each of these messages follows the name of a method that does not handle that key of the table.
_REFUSALS = {
    "time": "takes rows as independent, so it cannot use `time`. Use 'calibrated', 'pc', 'pcmci_plus' or 'granger'.",
    "intervened": "takes all rows as observational, so it cannot use `intervened`. Use 'calibrated', 'pc' or 'gies'.",
    "missing": "needs complete rows. Set `missing` to `impute` or `drop`, or use 'calibrated', 'pc' or 'fci'.",
}


@dataclass(frozen=True)
class PreparedRun:
    """A `PreparedRun` holds a method and its name, with its parameters and its tags for one data set."""

    name: str
    method: Method
    parameters: MethodParameters
    tags: Tags

    @property
    def is_parallel(self) -> bool:
        """This says whether the run can use several processes."""
        return self.tags.is_parallel or bool(self.parameters.bootstrap)

    @property
    def ignores_row_order(self) -> bool:
        """This says whether the run reads a table without `time` as a sample, and not as a series."""
        return self.method.reads_data and self.tags.resampling != "blocks"


def prepare_run(
    name: str,
    method: Method,
    parameters: MethodParameters,
    dataset: Dataset,
    prior: Prior | None = None,
    expects_beliefs: bool = False,
    truth: Graph | None = None,
) -> PreparedRun:
    """Fill in the defaults that depend on the data, and check that the method can run.

    Args:
        name: The name by which messages call the method.
        method: The method, whose declarations say which data and priors it takes.
        parameters: The method's validated parameters, in which defaults may still depend on the data.
        dataset: The data that the method will run on, or a sample of them.
        prior: The part of the prior that is already known.
        expects_beliefs: Whether an LLM or a simulated expert will add beliefs to `prior` later.
        truth: The true graph, if it is known. Only an oracle needs it.

    Returns:
        The run, which `execute_run` takes.

    Raises:
        InputError: If the method cannot use these data or this prior, or is an oracle without a true DAG.
    """
    parameters = parameters.adapt_to(dataset)
    has_prior = expects_beliefs or prior is not None
    method = parameters.adapt_method(method, dataset, has_prior)
    check_has_prior(name, method, has_prior)
    if expects_beliefs:
        check_takes_beliefs(name, method)
    if prior is not None:
        _check_prior_use(name, method, parameters, prior, dataset)
    _check_truth_use(name, method, truth)
    check_data_use(name, method, parameters, dataset)
    return PreparedRun(name, method, parameters, method.get_tags(parameters, dataset))


def check_data_use(name: str, method: Method, parameters: MethodParameters, dataset: Dataset) -> None:
    """Raise `InputError` for images, a design or columns that the method cannot use."""
    if dataset.images and not method.takes_images:
        raise InputError(
            f"The data have images ({quote_names(dataset.images)}), which {name!r} cannot use. {EXCLUDE_ADVICE}"
        )
    _check_design_use(name, method, dataset)
    if isinstance(dataset, LoadedTable):
        check_varies_within_groups(dataset)
    parameters.check_data(dataset)
    if "determined" not in method.handles:
        check_is_not_determined(dataset, f"the method {name!r}", "Or use 'calibrated'.")


def _check_design_use(name: str, method: Method, dataset: Dataset) -> None:
    """Raise `InputError` for a key of the table, such as `time`, that the method cannot allow for."""
    unhandled_keys = [key for key in dataset.design.keys if key not in method.handles]
    if refused_keys := [key for key in unhandled_keys if key != "group"]:
        raise InputError(f"The method {name!r} {_REFUSALS[refused_keys[0]]}")
    is_centred_in_groups = "group" in unhandled_keys and dataset.design.steps is None
    non_numeric = [*dataset.levels, *dataset.images]
    if is_centred_in_groups and non_numeric:
        raise InputError(
            f"The method {name!r} allows for `group` by centring numbers, which {quote_names(non_numeric)} are not. "
            "Use 'calibrated', or 'pc' with `test: mixed`."
        )


def check_has_prior(name: str, method: Method, has_prior: bool) -> None:
    """Raise `InputError` if the method needs a prior and has none."""
    if method.prior == "required" and not has_prior:
        raise InputError(f"The method {name!r} needs a prior. Give it one.")


def check_takes_beliefs(name: str, method: Method) -> None:
    """Raise `InputError` if the method takes no prior, or takes only hard constraints."""
    if method.prior == "none":
        exception = ", only required and forbidden edges" if "constraints" in method.handles else ""
        raise InputError(
            f"The method {name!r} takes no prior{exception}. Leave it out, or use 'calibrated' or 'pc_prior'."
        )


def _check_prior_use(name: str, method: Method, parameters: MethodParameters, prior: Prior, dataset: Dataset) -> None:
    """Raise `InputError` for beliefs or constraints that the method cannot honour."""
    if not prior.is_only_constraints:
        check_takes_beliefs(name, method)
    elif method.prior == "none" and "constraints" not in method.handles:
        alternatives = "'pc', 'ges' or 'direct_lingam'" if dataset.design.steps is None else "'pc' or 'granger'"
        raise InputError(
            f"The method {name!r} cannot honour tiers or required and forbidden edges: its search has no way to hold "
            f"one edge in or out. Leave them out, or use a method that can, such as {alternatives}."
        )
    if "constraints" in method.handles and "cycles" not in method.handles and dataset.design.steps is None:
        check_required_edges(prior)
    parameters.check_prior(prior)


def _check_truth_use(name: str, method: Method, truth: Graph | None) -> None:
    """Raise `InputError` for an oracle without a whole true DAG."""
    if method.oracle and (truth is None or truth.is_partial or not truth.is_dag):
        raise InputError(f"The oracle {name!r} runs only in a sweep, on data whose whole true DAG is known.")
