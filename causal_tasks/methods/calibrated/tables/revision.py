"""Edge probabilities after an expert's answers."""

import numpy as np

from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.questions.evidence import updated
from causal_tasks.methods.calibrated.tables.data_posteriors import Posteriors

_SHARE_OF_VALUES = 0.6


def revised_probabilities(
    chances: np.ndarray, posteriors: Posteriors, witness: Witness, ratios: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Under the answers' likelihood `ratios`, with graphs drawn under them.

    Sampling again lets one answer settle other edges, but trusts the scores' models. So it counts only as far as the
    combiner's `chances` bore those models out, and for the rest each answer moves its own pair alone.
    """
    informed = witness.with_evidence(ratios)
    (ranks, first), (values, second) = (each.sampled(informed, rng) for each in (posteriors.ranks, posteriors.values))
    ours, theirs = (each + each.T for each in (chances, posteriors.values.alone))
    trust = (np.minimum(ours, theirs).sum() / max(np.maximum(ours, theirs).sum(), 1e-9)) ** 4
    sampled = _SHARE_OF_VALUES * values + (1 - _SHARE_OF_VALUES) * ranks
    revised = trust * sampled + (1 - trust) * updated(chances, ratios)
    return np.where(witness.constraints.required, 1, revised * ~witness.constraints.forbidden).clip(0, 1).round(
        6
    ), np.array([*first, *second])
