"""Fitting descriptions to one data set, family by family, whoever does the training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from causal_tasks.data.checks import check_has_density
from causal_tasks.data.dataset import Dataset
from causal_tasks.dscm.family import Family, Fitted, Trainer, split_rows
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Description, Node, shared_parents
from causal_tasks.dscm.structure.variables import Column, Variable, check_types, column_of
from causal_tasks.errors import InputError


class Diverged(InputError):
    """Training blew up, so there is no model.

    Example:
        >>> issubclass(causal_tasks.dscm.Diverged, causal_tasks.InputError)
        True
    """


@dataclass(frozen=True)
class Fit:
    """A fitted model as plain values.

    Each member of a chain but the first also has a coupling: a flow for its noise, given the earlier members'
    noise and the parents that all members share. A coupling's likelihoods are its gain over independent noise.
    """

    description: Description
    training: Training
    seed: int
    mechanisms: Mapping[str, Fitted]
    couplings: Mapping[str, Fitted]

    def parts(self, node: str) -> list[Fitted]:
        return [found[node] for found in (self.mechanisms, self.couplings) if node in found]

    def image_parents(self) -> set[str]:
        return {parent.name for fitted in self.mechanisms.values() for parent in fitted.parents if parent.shape}

    def held_out(self, node: str) -> np.ndarray:
        """Each held-out row's log-likelihood. Over all nodes they sum to the joint one."""
        return np.asarray(sum(part.held_out for part in self.parts(node)))

    def in_sample(self, node: str) -> float:
        return sum(part.in_sample for part in self.parts(node))

    def likelihoods(self) -> dict[str, float]:
        """In nats a row."""
        by_node = {node: float(self.held_out(node).mean()) for node in self.description.names}
        totals = {"log_likelihood": sum(by_node.values()), "training_log_likelihood": sum(map(self.in_sample, by_node))}
        return totals | {f"log_likelihood.{node}": value for node, value in by_node.items()}

    def curves(self) -> list[dict[str, float]]:
        """Each epoch's losses. In the totals, a node that has stopped counts with its last."""
        curves = {node: fitted.losses for node, fitted in self.mechanisms.items()}
        steps = []
        for epoch in range(max(map(len, curves.values()))):
            training, validation = np.sum([c[min(epoch, len(c) - 1)] for c in curves.values()], axis=0).tolist()
            own = {f"validation_loss.{node}": float(c[epoch, 1]) for node, c in curves.items() if epoch < len(c)}
            steps.append({"loss": training, "validation_loss": validation} | own)
        return steps


def check_is_plain(dataset: Dataset) -> None:
    """Raise `InputError` for a design that a deep SCM would ignore."""
    for key in dataset.design.keys:
        remedy = "Set it to `drop` or `impute`" if key == "missing" else "Leave it out, and `exclude` its column"
        raise InputError(
            f"A deep SCM is fitted to complete, independent rows, so it cannot use this `{key}`. {remedy}."
        )


def check_fit(dataset: Dataset, description: Description, training: Training, rows: int | None = None) -> None:
    """Raise what fitting would, without training. `dataset` may be a sample of that many rows."""
    split_rows(rows or dataset.rows, training.held_out, 0)
    check_has_density(dataset, description.names)
    check_types(description, {node.name: column_of(dataset, node).variable for node in description.nodes})


class Fitter:
    """`trained` and `reused` count families."""

    def __init__(self, dataset: Dataset, training: Training, seed: int, trainer: Trainer) -> None:
        self._training, self._seed, self._trainer = training, seed, trainer
        self._split = split_rows(dataset.rows, training.held_out, seed)
        self._typed_column = cache(partial(column_of, dataset))
        self._known: dict[str, Fitted] = {}
        self.trained = self.reused = 0

    def fit(self, description: Description) -> Fit:
        columns = {node.name: self._column(node) for node in description.nodes}
        check_types(description, {name: column.variable for name, column in columns.items()})
        families = {n.name: self._family(columns[n.name], [columns[p] for p in n.parents]) for n in description.nodes}
        mechanisms = self._sound(families)
        families = coupling_families(description.components(), mechanisms, columns, self._training, self._seed)
        couplings = {name: self._gain(fitted, families[name].child) for name, fitted in self._sound(families).items()}
        return Fit(description, self._training, self._seed, mechanisms, couplings)

    def in_folds(self, families: Sequence[tuple[Node, Sequence[Node]]], folds: int) -> list[list[Fitted]]:
        """Each child's mechanism given those parents, once for each part of the rows that is held out.

        Some may have diverged.
        """
        training = replace(self._training, held_out=1 / folds)
        columns = [(self._column(child), tuple(map(self._column, parents))) for child, parents in families]
        found = self._fitted([Family(*each, training, self._seed, fold) for each in columns for fold in range(folds)])
        return [found[start : start + folds] for start in range(0, len(found), folds)]

    def couplings_in_folds(
        self, chains: Sequence[Sequence[tuple[Node, Sequence[Node]]]], folds: int
    ) -> list[np.ndarray | None]:
        """For each two families, what sharing noise adds to each row's held-out likelihood; None if a fit diverged."""
        training = replace(self._training, held_out=1 / folds)
        mechanisms = iter(self.in_folds([family for chain in chains for family in chain], folds))
        families: list[list[Family]] = []
        for (first, its_parents), (second, parents) in chains:
            columns = {node.name: self._column(node) for node in (first, second, *its_parents, *parents)}
            shared = [columns[node.name] for node in parents if node in its_parents]
            by_fold = list(zip(next(mechanisms), next(mechanisms), strict=True))
            noises = [[_noise(each, columns) for each in both] for both in by_fold if not any(e.diverged for e in both)]
            found = [Family(b, (a, *shared), training, self._seed, fold) for fold, (a, b) in enumerate(noises)]
            families.append(found if len(found) == folds else [])
        fitted, gains = (
            iter(self._fitted([family for found in families for family in found])),
            list[np.ndarray | None](),
        )
        for found in families:
            parts = [(next(fitted), family.child.values[family.split().held_out]) for family in found]
            is_sound = parts and not any(each.diverged for each, _ in parts)
            gains.append(np.concatenate([each.held_out - _log_normal(z) for each, z in parts]) if is_sound else None)
        return gains

    def type_of(self, name: str) -> str:
        return self._column(Node(name)).variable.type

    def metrics(self) -> dict[str, float]:
        return {"families_trained": self.trained, "families_reused": self.reused}

    def _column(self, node: Node) -> Column:
        return self._typed_column(replace(node, parents=(), chain=None))

    def _family(self, child: Column, parents: Sequence[Column]) -> Family:
        return Family(child, tuple(parents), self._training, self._seed)

    def _fitted(self, families: Sequence[Family]) -> list[Fitted]:
        new = {family.key: family for family in families if family.key not in self._known}
        before = self.trained
        for key, (fitted, was_trained) in zip(new, self._trainer(list(new.values())) if new else (), strict=True):
            self._known[key] = fitted
            self.trained += was_trained
        self.reused += len({family.key for family in families}) - (self.trained - before)
        return [self._known[family.key] for family in families]

    def _sound(self, families: Mapping[str, Family]) -> dict[str, Fitted]:
        found = dict(zip(families, self._fitted(list(families.values())), strict=True))
        for name, fitted in found.items():
            if fitted.diverged:
                rate = "image_learning_rate" if fitted.child.shape else "learning_rate"
                raise Diverged(
                    f"The fit of {name!r} diverged: {fitted.diverged}. Lower `{rate}`, or look for outliers."
                )
        return found

    def _gain(self, coupling: Fitted, noise: Column) -> Fitted:
        alone = _log_normal(noise.values)
        in_sample = coupling.in_sample - float(alone[self._split.training].mean())
        return replace(coupling, held_out=coupling.held_out - alone[self._split.held_out], in_sample=in_sample)


def coupling_families(
    components: Iterable[Sequence[Node]],
    mechanisms: Mapping[str, Fitted],
    columns: Mapping[str, Column],
    training: Training,
    seed: int,
) -> dict[str, Family]:
    """For each member of a chain but the first."""
    families: dict[str, Family] = {}
    for chain in (nodes for nodes in components if len(nodes) > 1):
        noises = [_noise(mechanisms[node.name], columns) for node in chain]
        shared = [columns[name] for name in shared_parents(chain)]
        families |= {
            n.name: Family(noises[at], (*noises[:at], *shared), training, seed) for at, n in enumerate(chain) if at
        }
    return families


def _log_normal(noise: np.ndarray) -> np.ndarray:
    return np.asarray(-0.5 * (noise**2 + np.log(2 * np.pi)))


def _noise(fitted: Fitted, columns: Mapping[str, Column]) -> Column:
    import torch

    from causal_tasks.dscm.mechanisms.columns import Counts, Flow
    from causal_tasks.runtime.torch_runs import one_thread

    values, *parents = (torch.tensor(columns[each.name].values) for each in (fitted.child, *fitted.parents))
    with one_thread():
        noise = (Counts if fitted.child.count else Flow)(fitted).noise_in_chain(values, parents)
    return Column(Variable(f"noise of {fitted.child.name}"), noise.numpy())
