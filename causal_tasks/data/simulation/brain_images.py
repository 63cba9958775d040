"""Synthetic brain-like images, and measuring them. They are drawings, and model no real scan or patient."""

import numpy as np

SIDE = 32
# Of the whole brain, ventricles included, and of the two ventricles together.
BRAIN_PIXELS_PER_ML = 0.4
VENTRICLE_PIXELS_PER_ML = 1.2
_FLUID = 0.15
_SUBPIXELS = 4
_PIXEL_NOISE = 0.015
_ROWS_AT_ONCE = 64


def draw_brains(
    rng: np.random.Generator, age: np.ndarray, brain_ml: np.ndarray, ventricle_ml: np.ndarray
) -> np.ndarray:
    """Tissue darkens with age. Each head also has its own proportions, tilt, place and folds, which `rng` decides."""
    own = np.array(rng.uniform(-1, 1, (len(age), 5)))
    causes = np.column_stack([age, brain_ml, ventricle_ml, own])
    parts = [_drawn(*causes[at : at + _ROWS_AT_ONCE].T[..., None, None]) for at in range(0, len(age), _ROWS_AT_ONCE)]
    return (np.concatenate(parts) + rng.normal(0, _PIXEL_NOISE, (len(age), SIDE, SIDE))).astype(np.float32)


def _drawn(age: np.ndarray, brain_ml: np.ndarray, ventricle_ml: np.ndarray, *own: np.ndarray) -> np.ndarray:
    stretch, tilt, across, along, folds = own
    axis = (np.arange(SIDE * _SUBPIXELS) + 0.5) / _SUBPIXELS - SIDE / 2
    right, down, angle = axis - 0.6 * across, axis[:, None] - 0.6 * along, 0.15 * tilt
    x, y = right * np.cos(angle) + down * np.sin(angle), down * np.cos(angle) - right * np.sin(angle)
    depth = _ellipse(x, y, BRAIN_PIXELS_PER_ML * brain_ml, 1.15 + 0.07 * stretch)
    half = VENTRICLE_PIXELS_PER_ML * ventricle_ml / 2
    is_fluid = _ellipse(np.abs(x) - 0.4 - np.sqrt(np.maximum(half, 0) / np.pi / 2.5), y, half, 2.5) < 1
    cortex = np.clip((depth - 0.55) / 0.2, 0, 1) * (0.1 + 0.05 * folds * np.cos(7 * np.arctan2(x, y)))
    tissue = np.clip(0.85 - 0.005 * (age - 72), 0.65, 1.0) - cortex
    fine = np.where(depth < 1, np.where(is_fluid, _FLUID, tissue), 0.0)
    return np.asarray(fine.reshape(-1, SIDE, _SUBPIXELS, SIDE, _SUBPIXELS).mean(axis=(2, 4)))


def _ellipse(x: np.ndarray, y: np.ndarray, area: np.ndarray, elongation: np.ndarray | float) -> np.ndarray:
    """Below 1 inside the upright ellipse of that area."""
    return np.asarray((x * x * elongation + y * y / elongation) * np.pi / np.maximum(area, 1e-9))


def measured_volumes(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Brain and ventricle volumes in millilitres, from counting pixels by their brightness alone."""
    from scipy import ndimage

    fine = ndimage.zoom(images, (1, _SUBPIXELS, _SUBPIXELS), order=1, grid_mode=True, mode="nearest")
    brains, ventricles = [], []
    for image in fine:
        tissue = np.median(image[image > 0.45]) if (image > 0.45).any() else 1.0
        brain = ndimage.binary_fill_holes(image > 0.48 * tissue)
        inner = ndimage.binary_erosion(brain, iterations=3 * _SUBPIXELS)
        brains.append(brain.sum())
        ventricles.append((inner & (image < 0.62 * tissue)).sum())
    pixels = np.array([brains, ventricles]) / _SUBPIXELS**2
    return pixels[0] / BRAIN_PIXELS_PER_ML, pixels[1] / VENTRICLE_PIXELS_PER_ML
