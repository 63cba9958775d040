"""This module draws the missing cells of rows from their posterior, and gives the likelihood of the observed ones."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.equations import Equations, Values
from causal_tasks.dscm.gaps.blocks import Blocks, find_blocks
from causal_tasks.dscm.gaps.program import BlockProgram, find_latent_cells
from causal_tasks.dscm.gaps.sampler import Posterior, sample_posteriors
from causal_tasks.dscm.structure.variables import Column
from causal_tasks.randomness import derive_rng
from causal_tasks.runtime.torch_runs import use_one_thread

# A few blocks share this many particles, within the limits for one block.
_TOTAL_PARTICLES = 2**15
_MIN_PARTICLES = 128
_MAX_PARTICLES = 1024
# A particle costs a thousand times as much where an image's likelihood has to be computed for it.
_IMAGE_PARTICLES = 32
# A batch has at most this many particles, so that the networks' layers stay in the processor's cache.
_BATCH_PARTICLES = 2**15
_BATCH_PIXELS = 2**24


def draw_missing_cells(equations: Equations, cells: Values, draws: int, seed: int) -> dict[str, Tensor]:
    """Draw the missing cells of each row from their posterior, given all the row's observed cells.

    Args:
        equations: The model.
        cells: Each node's values, with NaN in a gap. There must be at least one gap.
        draws: The number of draws. The first ones do not depend on it.
        seed: The seed of the draws.

    Returns:
        For each node that has a gap, its values as draws x rows.
    """
    gaps = _find_gaps(equations, cells)
    blocks = find_blocks(equations.chains, gaps)
    names = [equations.nodes[position].name for position in np.flatnonzero(gaps.any(axis=0))]
    filled = {name: cells[name].repeat(draws, 1) for name in names}
    for number, (positions, posterior) in enumerate(_sample_batches(equations, cells, blocks, seed)):
        latents = posterior.draw(draws, derive_rng(seed, "draws for gaps", str(number)))
        BlockProgram(equations, cells, blocks.take(positions), latents).fill_gaps(filled)
    return filled


def compute_observed_log_probs(equations: Equations, cells: Values, seed: int) -> dict[str, Tensor]:
    """Return the log-likelihood of each observed cell, given the row's observed cells earlier in the causal order.

    By the chain rule, a row's figures add up to the log-likelihood of all that it has, with its gaps integrated out.
    A cell whose parents are observed has its usual, exact figure. A missing cell has NaN.
    """
    gaps = _find_gaps(equations, cells)
    if not gaps.any():
        return equations.compute_log_probs(cells)
    blocks = find_blocks(equations.chains, gaps)
    # The figures that these stand-ins touch are all replaced below.
    stand_ins = {name: values.nan_to_num(nan=1.0) for name, values in cells.items()}
    exact = equations.compute_log_probs(stand_ins)
    log_probs = torch.stack([exact[node.name] for node in equations.nodes], dim=1)
    log_probs[torch.tensor(gaps)] = torch.nan

    # Each block is cut short after each piece of its evidence. The differences between the cuts are the figures.
    numbers, last_positions = np.nonzero(blocks.is_evidence)
    whole = blocks.take(numbers)
    is_included = np.arange(gaps.shape[1]) <= last_positions[:, None]
    cuts = Blocks(whole.rows, whole.is_missing & is_included, whole.is_evidence & is_included)
    totals = torch.zeros(len(numbers), dtype=torch.float64)
    for positions, posterior in _sample_batches(equations, cells, cuts, seed):
        totals[positions] = posterior.log_evidence
    is_first = torch.tensor(np.diff(numbers, prepend=-1) != 0)
    differences = totals - torch.where(is_first, 0, totals.roll(1))
    log_probs[cuts.rows, last_positions] = torch.where(differences.isfinite(), differences, -torch.inf)
    return {node.name: column for node, column in zip(equations.nodes, log_probs.T, strict=True)}


def score_rows(
    equations: Equations, columns: Mapping[str, Column], rows: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Return `compute_observed_log_probs` for some rows of a table's columns, with 0 for a missing cell."""
    cells = {name: torch.tensor(column.values[rows]) for name, column in columns.items()}
    with use_one_thread():
        log_probs = compute_observed_log_probs(equations, cells, seed)
    return {name: torch.where(values.isnan(), 0, values).numpy() for name, values in log_probs.items()}


def _find_gaps(equations: Equations, cells: Values) -> np.ndarray:
    """Return a mask of rows by nodes, in causal order."""
    columns = [cells[node.name].isnan() for node in equations.nodes]
    return np.column_stack([column.reshape(len(column), -1).any(1).numpy() for column in columns])


def _sample_batches(
    equations: Equations, cells: Values, blocks: Blocks, seed: int
) -> Iterator[tuple[np.ndarray, Posterior]]:
    """Yield the positions and the posteriors of batches of blocks that have equally many latent variables."""
    pixels = np.array([math.prod(cells[node.name].shape[1:]) for node in equations.nodes])
    has_image = (blocks.is_evidence & (pixels > 1)).any(axis=1)
    sizes = find_latent_cells(equations, blocks).sum(axis=1)
    rng = derive_rng(seed, "gaps")
    for size, is_costly in sorted(set(zip(sizes.tolist(), has_image.tolist(), strict=True))):
        alike = np.flatnonzero((sizes == size) & (has_image == is_costly))
        particles = int(np.clip(_TOTAL_PARTICLES // len(sizes), _MIN_PARTICLES, _MAX_PARTICLES))
        if is_costly:
            particles = _IMAGE_PARTICLES
        batch_size = max(1, min(_BATCH_PARTICLES, _BATCH_PIXELS // pixels.max()) // particles)
        for start in range(0, len(alike), batch_size):
            positions = alike[start : start + batch_size]
            yield positions, _sample_batch(equations, cells, blocks.take(positions), (particles, size), rng)


def _sample_batch(
    equations: Equations, cells: Values, blocks: Blocks, shape: tuple[int, int], rng: np.random.Generator
) -> Posterior:
    def compute_log_probs(positions: np.ndarray, latents: Tensor) -> tuple[Tensor, Tensor]:
        return BlockProgram(equations, cells, blocks.take(positions), latents).compute_log_probs()

    return sample_posteriors(compute_log_probs, (len(blocks.rows), *shape), rng)
