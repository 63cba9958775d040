"""This module gathers, for each node, the rows that can judge it and what the model says about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from causal_tasks.dscm.equations import Equations, get_parent_values
from causal_tasks.dscm.family import find_complete_rows
from causal_tasks.dscm.fitting import Fit
from causal_tasks.dscm.mechanisms.columns import CategoricalMechanism
from causal_tasks.dscm.structure.description import Node
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.torch_runs import use_one_thread


@dataclass(frozen=True)
class NodeRows:
    """`NodeRows` hold the rows that are complete for a node and for all that its likelihood is conditional on.

    Attributes:
        child: The node's values.
        inputs: The values of its parents. A later member of a chain also has the earlier members and their parents.
        is_held_out: A mask of the rows that were held out. The model was trained and validated on the others.
        units: For each row, the number of its group. Without groups, every row is a unit of its own.
        log_likelihoods: The model's log-likelihood of each held-out row.
        noise: The standard normal noise that the model recovers from each held-out row, if the node is ordered.
        probabilities: The model's probability of each level in each held-out row, if the node is not ordered.
    """

    child: Column
    inputs: tuple[Column, ...]
    is_held_out: np.ndarray
    units: np.ndarray
    log_likelihoods: np.ndarray
    noise: np.ndarray | None
    probabilities: np.ndarray | None

    @property
    def held_out_units(self) -> np.ndarray:
        """This array numbers the units of the held-out rows from 0."""
        return np.unique(self.units[self.is_held_out], return_inverse=True)[1]

    def mark_levels(self) -> np.ndarray:
        """Return a matrix of held-out rows x levels, with 1 at each row's own level and 0 elsewhere."""
        positions = np.arange(len(self.child.variable.levels))
        return np.equal.outer(self.child.values[self.is_held_out], positions).astype(float)


def collect_node_rows(fit: Fit, columns: Mapping[str, Column]) -> dict[str, NodeRows]:
    """Return the rows of each node that is not an image, in causal order.

    Args:
        fit: The model.
        columns: Every node's values in the table that the model was fitted to, with NaN in the gaps.
    """
    equations = Equations(fit)
    is_present = {name: find_complete_rows([column]) for name, column in columns.items()}
    rows = len(next(iter(is_present.values())))
    held_out = np.sort(fit.split.held_out)
    is_held_out = np.isin(np.arange(rows), held_out)
    units = np.arange(rows) if fit.groups is None else fit.groups
    values = {name: _fill_gaps(column.values, is_present[name], held_out) for name, column in columns.items()}
    seed = int(derive_rng(fit.seed, "noise of a verdict").integers(2**62))
    with use_one_thread(), torch.no_grad():
        log_likelihoods = equations.compute_log_probs(values)
        noises = equations.abduct(values, seed)
        probabilities = {
            node.name: mechanism.compute_class_log_probs(get_parent_values(node, values), len(held_out)).exp()
            for node in fit.description.nodes
            if isinstance(mechanism := equations.mechanisms[node.name], CategoricalMechanism)
        }

    node_rows = {}
    for chain in equations.chains:
        for position, node in enumerate(chain):
            name = node.name
            if columns[name].variable.shape:
                continue
            input_names = _list_inputs(node, chain[:position])
            is_complete = find_complete_rows(columns[other] for other in (name, *input_names))
            is_judged = is_complete[held_out]
            is_ordered = name not in probabilities
            node_rows[name] = NodeRows(
                child=_take_rows(columns[name], is_complete),
                inputs=tuple(_take_rows(columns[other], is_complete) for other in input_names),
                is_held_out=is_held_out[is_complete],
                units=units[is_complete],
                log_likelihoods=log_likelihoods[name].numpy()[is_judged],
                noise=noises[name].numpy()[is_judged] if is_ordered else None,
                probabilities=None if is_ordered else probabilities[name].numpy()[is_judged],
            )
    return node_rows


def split_into_columns(column: Column) -> np.ndarray:
    """Return a variable as a matrix with a row for each of its values. An image counts by its principal components."""
    if column.variable.shape:
        return np.asarray(column.values.reshape(len(column.values), -1) @ column.axes.T, dtype=np.float64)
    return column.values[:, None]


def _list_inputs(node: Node, earlier_members: Sequence[Node]) -> list[str]:
    """Return the names of the nodes that a node's likelihood is conditional on."""
    names = list(node.parents)
    for member in earlier_members:
        names += [member.name, *member.parents]
    return list(dict.fromkeys(names))


def _fill_gaps(values: np.ndarray, is_present: np.ndarray, rows: np.ndarray) -> torch.Tensor:
    """Return those rows with an observed value in each gap, so that they can be evaluated. No result reads a gap."""
    filled_rows = np.where(is_present[rows], rows, is_present.argmax())
    return torch.tensor(values[filled_rows])


def _take_rows(column: Column, is_taken: np.ndarray) -> Column:
    return column if is_taken.all() else Column(column.variable, column.values[is_taken])
