"""This module defines the parameters that the searches by score share, and those of GES, BOSS and FLOP."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from causal_tasks.data.checks import check_is_continuous, check_is_discrete, check_is_not_determined
from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.method import MethodParameters
from causal_tasks.discovery.shared_parameters import DeterministicParameters, ReferenceCodeParameters, load_kernel_code
from causal_tasks.discovery.tags import Tags
from causal_tasks.errors import InputError
from causal_tasks.independence.contingency import MAX_LEVELS

PENALTY_DESCRIPTION = "a multiple of BIC's penalty; larger gives fewer edges"
# By default BOSS makes this many starts divided by the number of columns, since each costs more on a wider table.
_START_BUDGET = 200
_MIN_DEFAULT_STARTS = 2
_MAX_DEFAULT_STARTS = 20
_REFERENCE_SCORES = ("bic", "bdeu")


class ScoreParameters(MethodParameters):
    """These parameters choose the local score of a search.

    Args:
        score: The linear Gaussian BIC (`bic`), BDeu or BIC for categories (`bdeu`, `multinomial`), the degenerate
            Gaussian score for numbers and categories together (`mixed`), or the likelihood of a Gaussian process
            (`kernel`).
        penalty: A multiple of BIC's penalty. It has no effect on `bdeu`.
    """

    score_for_categories: ClassVar[str] = "bdeu"

    score: Literal["bic", "bdeu", "multinomial", "mixed", "kernel"] = Field(
        default="bic", description="the default is bdeu if all columns are categories, and mixed if some are"
    )
    penalty: float = Field(default=1.0, gt=0, description=PENALTY_DESCRIPTION)

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters with a score that takes categories, if the data have any and no score was chosen."""
        if not dataset.levels or "score" in self.model_fields_set:
            return self
        is_discrete = all(0 < len(dataset.levels.get(name, ())) <= MAX_LEVELS for name in dataset.names)
        return self.model_copy(update={"score": self.score_for_categories if is_discrete else "mixed"})

    def check_data(self, dataset: Dataset) -> None:
        """Raise `InputError` if the score does not suit the data."""
        needed_by = f"the score {self.score!r}"
        if self.score in ("bdeu", "multinomial"):
            if dataset.design.groups is not None:
                raise InputError(
                    f"The score {self.score!r} cannot allow for `group`. Use 'calibrated', or 'pc' with `test: chisq`."
                )
            check_is_discrete(dataset, MAX_LEVELS, needed_by, "Use `score: bic` or `mixed`.")
            return
        if self.score != "mixed":
            check_is_continuous(dataset, needed_by, "Or use `score: mixed`, or `bdeu` if all are categories.")
        # A Gaussian likelihood is infinite for a column without noise.
        check_is_not_determined(dataset, needed_by, "Or use 'calibrated', or `score: bdeu` if all are categories.")


def tag_score_based(parameters: ScoreParameters, dataset: Dataset) -> Tags:
    """Return the tags of a search whose work is the fits of its score."""
    shared_work = f"score {parameters.score}"
    if parameters.score == "kernel":
        return Tags(shared_work=shared_work, resampling="half", warm_up=load_kernel_code)
    return Tags(shared_work=shared_work)


class _ReferenceScoreParameters(ScoreParameters, ReferenceCodeParameters):
    """These are the parameters of a search that causal-learn also has."""

    def adapt_to(self, dataset: Dataset) -> Self:
        """Return the parameters with a score for these data, unless `reference` is set and does not take that score."""
        adapted = super().adapt_to(dataset)
        return self if self.reference and adapted.score not in _REFERENCE_SCORES else adapted

    @model_validator(mode="after")
    def _check_reference_has_score(self) -> Self:
        if self.reference and self.score not in _REFERENCE_SCORES:
            raise ValueError("`reference` takes only the scores 'bic' and 'bdeu'")
        return self


class GesParameters(_ReferenceScoreParameters, DeterministicParameters):
    """These are the parameters of GES."""


class BossParameters(_ReferenceScoreParameters):
    """These are the parameters of BOSS."""

    penalty: float = Field(default=4.0, gt=0, description=PENALTY_DESCRIPTION)
    restarts: int | None = Field(
        default=None, ge=1, le=10_000, description="the number of random starts; null: 200 / columns, from 2 to 20"
    )

    def count_starts(self, columns: int) -> int:
        """Return the number of random orders to start from, on a table with this many columns."""
        if self.restarts is not None:
            return self.restarts
        return min(max(_START_BUDGET // columns, _MIN_DEFAULT_STARTS), _MAX_DEFAULT_STARTS)


class FlopParameters(ScoreParameters):
    """These are the parameters of FLOP."""

    penalty: float = Field(default=2.0, gt=0, description=PENALTY_DESCRIPTION)
    restarts: int = Field(
        default=20, ge=0, le=1_000_000, description="the number of further searches, each from the best order perturbed"
    )
