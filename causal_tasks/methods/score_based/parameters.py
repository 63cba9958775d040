"""The parameters of the searches for a best score."""

from typing import Literal, Self

from pydantic import Field, model_validator

from causal_tasks.data.checks import check_is_continuous, check_is_discrete, check_is_not_determined
from causal_tasks.data.dataset import Dataset
from causal_tasks.discovery.method import MethodParameters
from causal_tasks.discovery.shared_parameters import Deterministic, WithReference, load_kernel_code
from causal_tasks.discovery.tags import Tags
from causal_tasks.errors import InputError
from causal_tasks.independence.contingency import MAX_LEVELS

_PENALTY = "a multiple of BIC's penalty; larger gives fewer edges"
_FOR_OTHERS = "Or use `score: mixed`, or `bdeu` if all are categories."


class ScoreParameters(MethodParameters):
    score: Literal["bic", "bdeu", "mixed", "kernel"] = "bic"
    penalty: float = Field(default=1.0, gt=0, description=_PENALTY)

    def check_data(self, dataset: Dataset) -> None:
        if self.score == "bdeu":
            if dataset.design.groups is not None:
                raise InputError(
                    "The score 'bdeu' cannot allow for `group`. Use 'calibrated', or 'pc' with `test: chisq`."
                )
            check_is_discrete(dataset, MAX_LEVELS, "the score 'bdeu'", "Use `score: bic` or `mixed`.")
            return
        if self.score != "mixed":
            check_is_continuous(dataset, f"the score {self.score!r}", _FOR_OTHERS)
        # A Gaussian likelihood is infinite for a column without noise.
        alternative = "Or use 'calibrated', or `score: bdeu` if all are categories."
        check_is_not_determined(dataset, f"the score {self.score!r}", alternative)


def tag_score_based(parameters: ScoreParameters, dataset: Dataset) -> Tags:
    """Return the tags of a search whose work is the fits of its score."""
    shared_work = f"score {parameters.score}"
    if parameters.score == "kernel":
        return Tags(shared_work=shared_work, resampling="half", warm_up=load_kernel_code)
    return Tags(shared_work=shared_work)


class _OfCausalLearn(ScoreParameters, WithReference):
    @model_validator(mode="after")
    def _reference_has_the_score(self) -> Self:
        if self.reference and self.score not in ("bic", "bdeu"):
            raise ValueError("`reference` takes the scores 'bic' and 'bdeu'")
        return self


class GesParameters(_OfCausalLearn, Deterministic):
    pass


class BossParameters(_OfCausalLearn):
    penalty: float = Field(default=4.0, gt=0, description=_PENALTY)
    restarts: int | None = Field(
        default=None, ge=1, le=10_000, description="random starts; null: 200 / columns, from 2 to 20"
    )

    def starts(self, columns: int) -> int:
        return self.restarts or min(max(200 // columns, 2), 20)


class FlopParameters(ScoreParameters):
    penalty: float = Field(default=2.0, gt=0, description=_PENALTY)
    restarts: int = Field(default=20, ge=0, le=1_000_000, description="times that the best order is shaken")
