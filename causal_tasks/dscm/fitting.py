"""This module fits descriptions to one data set, family by family, and leaves the training itself to a `Trainer`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from causal_tasks.data.checks import check_has_density
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.determinism import LoadedTable
from causal_tasks.dscm.family import Family, FittedMechanism, Split, Trainer, split_rows
from causal_tasks.dscm.gaps.columns import get_gaps, read_column
from causal_tasks.dscm.groups import compute_standard_error, number_groups
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description, Node
from causal_tasks.dscm.structure.variables import Column, check_chain_types
from causal_tasks.dscm.training.couplings import (
    compute_held_out_gains,
    infer_noise_column,
    make_coupling_families,
    subtract_independent_likelihood,
)
from causal_tasks.errors import InputError

NodeWithParents = tuple[Node, Sequence[Node]]
OTHER_ROWS_MESSAGE = "These are not the rows that the model was fitted to, in their order."
# Where gaps must be integrated out, the training likelihood is that of at most this many rows, drawn at random.
_MAX_SCORED_TRAINING_ROWS = 1000


class Diverged(InputError):
    """`Diverged` is raised when training diverges, so that there is no model.

    Example:
        >>> issubclass(causal_tasks.dscm.Diverged, causal_tasks.InputError)
        True
    """


@dataclass(frozen=True)
class Fit:
    """A `Fit` holds a fitted model as plain values.

    Every node has a mechanism. Each member of a chain but the first also has a coupling: a flow for its noise, given
    the earlier members' noise and the parents that all members share. A coupling's likelihoods are its gain over
    independent noise.

    Attributes:
        rows: The number of the table's rows. Files of formats 1 and 2 lack it, and `match_table` supplies it.
        groups: The number of each row's group, from 0 in the order of the groups' first rows, or None.
        complete_rows: The number of rows that are complete for each node's family.
        missing_codes: The numbers, such as -999, that stood for a gap in each column. It is None if that is unknown.
        observed_likelihoods: For a table with gaps, each node's log-likelihood in every held-out row, given the
            row's earlier observed cells. It is 0 where the node is missing. A mechanism's own likelihoods cannot
            compare graphs then, since they leave out the rows in which a parent is missing.
        observed_training_likelihoods: The mean of the same figure in the training rows.
    """

    description: Description
    training: Training
    seed: int
    mechanisms: Mapping[str, FittedMechanism]
    couplings: Mapping[str, FittedMechanism]
    rows: int | None = None
    groups: np.ndarray | None = None
    complete_rows: Mapping[str, int] = field(default_factory=dict)
    missing_codes: Mapping[str, Sequence[float]] | None = None
    observed_likelihoods: Mapping[str, np.ndarray] = field(default_factory=dict)
    observed_training_likelihoods: Mapping[str, float] = field(default_factory=dict)

    @property
    def has_gaps(self) -> bool:
        """This is true if the model's columns had gaps in the table that it was fitted to."""
        return any(count != self.rows for count in self.complete_rows.values())

    @cached_property
    def split(self) -> Split:
        """This is the split of the table's rows. Each mechanism used those that are complete for its family.

        Raises:
            InputError: If the model's file does not say how many rows the table had.
        """
        if self.rows is None:
            raise InputError("This model's file is too old to say which rows were held out. Fit the model again.")
        return split_rows(self.rows, self.training.held_out, self.seed, groups=self.groups)

    def match_table(self, rows: int) -> "Fit":
        """Return the model with its `split` known, given the number of rows in the table that it was fitted to.

        Raises:
            InputError: If the model cannot have been fitted to that many rows.
        """
        if self.rows is None:
            matched = replace(self, rows=rows)
            if all(len(fitted.held_out) == len(matched.split.held_out) for fitted in self.mechanisms.values()):
                return matched
        if self.rows != rows:
            raise InputError(OTHER_ROWS_MESSAGE)
        return self

    def has_image_parent(self) -> bool:
        """Return whether an image is a parent of any node."""
        return any(parent.shape for fitted in self.mechanisms.values() for parent in fitted.parents)

    def compute_held_out_likelihoods(self, node: str) -> np.ndarray:
        """Return a node's log-likelihood in each held-out row. Over all nodes these sum to the joint one."""
        if self.observed_likelihoods:
            return self.observed_likelihoods[node]
        return np.asarray(sum(part.held_out for part in self._list_parts(node)))

    def compute_standard_error(self, node: str) -> float:
        """Return the standard error of a node's mean held-out log-likelihood, by group if the rows have groups."""
        groups = None if self.groups is None else self.groups[self.split.held_out]
        return compute_standard_error(self.compute_held_out_likelihoods(node), groups)

    def compute_training_likelihood(self, node: str) -> float:
        """Return a node's mean log-likelihood in the training rows."""
        if self.observed_training_likelihoods:
            return self.observed_training_likelihoods[node]
        return sum(part.in_sample for part in self._list_parts(node))

    def describe_gaps(self) -> str:
        """Return a note on the rows that each node could use, or an empty string if the table had no gaps."""
        counts = [f"{count:,} for {name!r}" for name, count in self.complete_rows.items() if count != self.rows]
        if not counts:
            return ""
        return (
            "The table has gaps, so each node uses the rows that are complete for it and its parents. "
            f"Of {self.rows:,} rows, that is {', '.join(counts)}."
        )

    def compute_likelihoods(self) -> dict[str, float]:
        """Return the model's held-out and training log-likelihoods and each node's held-out one, in nats per row."""
        nodes = self.description.names
        held_out = {node: float(self.compute_held_out_likelihoods(node).mean()) for node in nodes}
        totals = {
            "log_likelihood": sum(held_out.values()),
            "training_log_likelihood": sum(self.compute_training_likelihood(node) for node in nodes),
        }
        return totals | {f"log_likelihood.{node}": value for node, value in held_out.items()}

    def list_epoch_losses(self) -> list[dict[str, float]]:
        """Return the losses of each epoch by name. In the totals, a node that has stopped counts with its last loss."""
        node_losses = {node: fitted.losses for node, fitted in self.mechanisms.items()}
        steps = []
        for epoch in range(max(map(len, node_losses.values()))):
            latest = [losses[min(epoch, len(losses) - 1)] for losses in node_losses.values()]
            training_loss, validation_loss = np.sum(latest, axis=0).tolist()
            step = {"loss": training_loss, "validation_loss": validation_loss}
            for node, losses in node_losses.items():
                if epoch < len(losses):
                    step[f"validation_loss.{node}"] = float(losses[epoch, 1])
            steps.append(step)
        return steps

    def _list_parts(self, node: str) -> list[FittedMechanism]:
        """Return a node's mechanism, and its coupling if it has one."""
        return [parts[node] for parts in (self.mechanisms, self.couplings) if node in parts]


def check_plain_design(dataset: Dataset) -> None:
    """Raise `InputError` for a design that a deep SCM would ignore."""
    for key in dataset.design.keys:
        if key not in ("group", "missing"):
            raise InputError(f"A deep SCM cannot use this `{key}`. Leave it out, and `exclude` its column.")


def check_fit(dataset: Dataset, description: Description, training: Training, rows: int | None = None) -> None:
    """Raise the `InputError` that fitting would, without training. If `dataset` is a sample, `rows` is the total."""
    split_rows(rows or dataset.rows, training.held_out, seed=0)
    check_has_density(dataset, description.names)
    check_chain_types(description, {node.name: read_column(dataset, node).variable for node in description.nodes})


def check_splits(dataset: Dataset, description: Description, training: Training) -> None:
    """Raise `InputError` if a whole table has too few groups, or too few rows that are complete for a family."""
    columns = {node.name: read_column(dataset, node) for node in description.nodes}
    groups = number_groups(dataset.design.groups)
    for family in make_families(description.nodes, columns, training, 0, groups).values():
        family.split()


class Fitter:
    """A `Fitter` fits any number of models to one data set, and asks its trainer for each family only once.

    Attributes:
        trained: The number of families that had to be trained.
        reused: The number of families that were at hand, here or in the trainer's store.
    """

    def __init__(self, dataset: Dataset, training: Training, seed: int, trainer: Trainer) -> None:
        self._training = training
        self._seed = seed
        self._trainer = trainer
        self._rows = dataset.rows
        self._groups = number_groups(dataset.design.groups)
        self._gaps = get_gaps(dataset)
        self._missing_codes = dataset.missing_codes if isinstance(dataset, LoadedTable) else None
        self._make_cached_column = cache(partial(read_column, dataset))
        self._make_cached_common_column = cache(self._make_common_column)
        self._fitted_by_key: dict[str, FittedMechanism] = {}
        self.trained = 0
        self.reused = 0

    def fit(self, description: Description) -> Fit:
        """Fit every node's mechanism, and then the couplings within chains.

        Raises:
            InputError: If a column does not suit its node.
            Diverged: If the training of any family diverges.
        """
        columns = {node.name: self._get_column(node) for node in description.nodes}
        check_chain_types(description, {name: column.variable for name, column in columns.items()})
        families = make_families(description.nodes, columns, self._training, self._seed, self._groups)
        mechanisms = self._train_or_raise(families)
        chains = description.list_components()
        coupling_families = make_coupling_families(
            chains, mechanisms, columns, self._training, self._seed, self._groups
        )
        couplings = {
            name: subtract_independent_likelihood(fitted, coupling_families[name])
            for name, fitted in self._train_or_raise(coupling_families).items()
        }
        complete_rows = {name: sum(map(len, family.split())) for name, family in families.items()}
        table = (self._rows, self._groups, complete_rows, self._missing_codes)
        fit = Fit(description, self._training, self._seed, mechanisms, couplings, *table)
        return _score_observed_cells(fit, columns) if fit.has_gaps else fit

    def cross_validate(self, families: Sequence[NodeWithParents], folds: int) -> list[list[FittedMechanism]]:
        """Cross-validate each family, and return its mechanism in each fold. Some mechanisms may have diverged.

        In a table with gaps, only the rows that have none are used, so that all families are trained and scored on the
        same rows. Otherwise a parent could gain by leaving out the hard rows, or by which rows it leaves to train on.
        """
        training = replace(self._training, held_out=1 / folds)
        fold_families = []
        for child, parents in families:
            child_column = self._get_common_column(child)
            parent_columns = tuple(self._get_common_column(parent) for parent in parents)
            fold_families += [
                Family(child_column, parent_columns, training, self._seed, fold, self._groups) for fold in range(folds)
            ]
        mechanisms = self._train(fold_families)
        return [mechanisms[start : start + folds] for start in range(0, len(mechanisms), folds)]

    def cross_validate_couplings(
        self, chains: Sequence[Sequence[NodeWithParents]], folds: int
    ) -> list[np.ndarray | None]:
        """Cross-validate chains of two members.

        Returns:
            For each chain, what sharing noise adds to each row's held-out log-likelihood, or None if a fit diverged.
        """
        mechanisms = self.cross_validate([member for chain in chains for member in chain], folds)
        families_by_chain = [
            self._make_fold_couplings(chain, first_folds, second_folds)
            for chain, first_folds, second_folds in zip(chains, mechanisms[::2], mechanisms[1::2], strict=True)
        ]
        couplings = iter(self._train([family for families in families_by_chain for family in families]))
        gains = []
        for families in families_by_chain:
            fold_couplings = [next(couplings) for _ in families]
            gains.append(compute_held_out_gains(families, fold_couplings))
        return gains

    def infer_type(self, name: str) -> str:
        """Return the type that a column's node gets when no description states one."""
        return self._get_column(Node(name)).variable.type

    def get_metrics(self) -> dict[str, float]:
        """Return the numbers of families that were trained and reused so far."""
        return {"families_trained": self.trained, "families_reused": self.reused}

    def _get_column(self, node: Node) -> Column:
        # A column does not depend on the node's edges, so they are left out of the cache's key.
        return self._make_cached_column(replace(node, parents=(), chain=None))

    def _get_common_column(self, node: Node) -> Column:
        """Return a node's column, with a gap in every row in which the table has one."""
        return self._make_cached_common_column(self._get_column(node))

    def _make_common_column(self, column: Column) -> Column:
        if self._gaps is None or column.variable.shape:
            return column
        return Column(column.variable, np.where(self._gaps.any(axis=1), np.nan, column.values))

    def _make_fold_couplings(
        self,
        chain: Sequence[NodeWithParents],
        first_folds: Sequence[FittedMechanism],
        second_folds: Sequence[FittedMechanism],
    ) -> list[Family]:
        """Return the coupling family of two members in each fold, or no family if one of their mechanisms diverged."""
        if any(mechanism.diverged for mechanism in (*first_folds, *second_folds)):
            return []
        (first, first_parents), (second, second_parents) = chain
        columns = {
            node.name: self._get_common_column(node) for node in (first, second, *first_parents, *second_parents)
        }
        shared_parents = [columns[node.name] for node in second_parents if node in first_parents]
        training = replace(self._training, held_out=1 / len(first_folds))
        families = []
        for fold, (first_mechanism, second_mechanism) in enumerate(zip(first_folds, second_folds, strict=True)):
            first_noise = infer_noise_column(first_mechanism, columns)
            second_noise = infer_noise_column(second_mechanism, columns)
            families.append(
                Family(second_noise, (first_noise, *shared_parents), training, self._seed, fold, self._groups)
            )
        return families

    def _train(self, families: Sequence[Family]) -> list[FittedMechanism]:
        """Return each family's mechanism, asking the trainer only for those that are new to this fitter."""
        new_families = {family.key: family for family in families if family.key not in self._fitted_by_key}
        for family in new_families.values():
            # Too few complete rows are refused here, and not on a worker.
            family.split()
        newly_trained = 0
        if new_families:
            answers = self._trainer(list(new_families.values()))
            for key, (fitted, was_trained) in zip(new_families, answers, strict=True):
                self._fitted_by_key[key] = fitted
                if was_trained:
                    newly_trained += 1
        self.trained += newly_trained
        self.reused += len({family.key for family in families}) - newly_trained
        return [self._fitted_by_key[family.key] for family in families]

    def _train_or_raise(self, families: Mapping[str, Family]) -> dict[str, FittedMechanism]:
        mechanisms = dict(zip(families, self._train(list(families.values())), strict=True))
        for name, fitted in mechanisms.items():
            if fitted.diverged:
                setting = "image_learning_rate" if fitted.child.shape else "learning_rate"
                raise Diverged(
                    f"The fit of {name!r} diverged: {fitted.diverged}. Lower `{setting}`, or look for outliers."
                )
        return mechanisms


def make_families(
    nodes: Iterable[Node],
    columns: Mapping[str, Column],
    training: Training,
    seed: int,
    groups: np.ndarray | None = None,
) -> dict[str, Family]:
    """Return the family of each node's mechanism."""
    families = {}
    for node in nodes:
        parents = tuple(columns[parent] for parent in node.parents)
        families[node.name] = Family(columns[node.name], parents, training, seed, groups=groups)
    return families


def _score_observed_cells(fit: Fit, columns: Mapping[str, Column]) -> Fit:
    """Return the fit with the likelihoods of the observed cells, which are the same cells under every graph."""
    from causal_tasks.dscm.equations import Equations
    from causal_tasks.dscm.gaps.inference import score_rows

    equations = Equations(fit)
    held_out = score_rows(equations, columns, fit.split.held_out, fit.seed)
    training = score_rows(equations, columns, fit.split.training[:_MAX_SCORED_TRAINING_ROWS], fit.seed)
    training_means = {name: float(log_probs.mean()) for name, log_probs in training.items()}
    return replace(fit, observed_likelihoods=held_out, observed_training_likelihoods=training_means)
