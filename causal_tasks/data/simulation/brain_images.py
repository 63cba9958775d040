"""This module draws and measures synthetic brain-like images. They model no real scan or patient."""

import numpy as np

SIDE = 32
# The brain's area includes the ventricles, and the ventricles' area is that of both together.
BRAIN_PIXELS_PER_ML = 0.4
VENTRICLE_PIXELS_PER_ML = 1.2
_FLUID_BRIGHTNESS = 0.15
# Shapes are drawn on a grid this many times finer, and then averaged, which smooths their edges.
_SUBPIXELS = 4
_PIXEL_NOISE = 0.015
_ROWS_AT_ONCE = 64
_TRAIT_COUNT = 5
_VENTRICLE_ELONGATION = 2.5
# A pixel above this brightness is surely tissue. The other two thresholds are shares of the tissue's brightness.
_MIN_TISSUE_BRIGHTNESS = 0.45
_BRAIN_THRESHOLD = 0.48
_VENTRICLE_THRESHOLD = 0.62


def draw_brains(
    rng: np.random.Generator, age: np.ndarray, brain_ml: np.ndarray, ventricle_ml: np.ndarray
) -> np.ndarray:
    """Return a float32 image of `SIDE` x `SIDE` pixels for each row.

    Args:
        rng: The generator of the pixel noise, and of each head's proportions, tilt, place and folds.
        age: The ages in years. Tissue darkens with age.
        brain_ml: The volumes of the brains in millilitres.
        ventricle_ml: The volumes of the ventricles in millilitres.
    """
    rows = len(age)
    traits = np.array(rng.uniform(-1, 1, (rows, _TRAIT_COUNT)))
    causes = np.column_stack([age, brain_ml, ventricle_ml, traits])
    batches = [_render_brains(causes[start : start + _ROWS_AT_ONCE]) for start in range(0, rows, _ROWS_AT_ONCE)]
    noise = rng.normal(0, _PIXEL_NOISE, (rows, SIDE, SIDE))
    return (np.concatenate(batches) + noise).astype(np.float32)


def _render_brains(causes: np.ndarray) -> np.ndarray:
    """Return images without noise. Each row of `causes` holds an age, the two volumes and the head's traits."""
    age, brain_ml, ventricle_ml, stretch, tilt, shift_right, shift_down, folds = causes.T[..., None, None]
    axis = (np.arange(SIDE * _SUBPIXELS) + 0.5) / _SUBPIXELS - SIDE / 2
    right = axis - 0.6 * shift_right
    down = axis[:, None] - 0.6 * shift_down
    angle = 0.15 * tilt
    x = right * np.cos(angle) + down * np.sin(angle)
    y = down * np.cos(angle) - right * np.sin(angle)
    distance = _compute_ellipse_distance(x, y, BRAIN_PIXELS_PER_ML * brain_ml, elongation=1.15 + 0.07 * stretch)

    # The two ventricles are mirror images, each just off the midline.
    ventricle_area = VENTRICLE_PIXELS_PER_ML * ventricle_ml / 2
    half_width = np.sqrt(np.maximum(ventricle_area, 0) / np.pi / _VENTRICLE_ELONGATION)
    ventricle_x = np.abs(x) - 0.4 - half_width
    is_fluid = _compute_ellipse_distance(ventricle_x, y, ventricle_area, _VENTRICLE_ELONGATION) < 1

    # The cortex is a darker rim with seven folds.
    cortex = np.clip((distance - 0.55) / 0.2, 0, 1) * (0.1 + 0.05 * folds * np.cos(7 * np.arctan2(x, y)))
    tissue = np.clip(0.85 - 0.005 * (age - 72), 0.65, 1.0) - cortex
    subpixels = np.where(distance < 1, np.where(is_fluid, _FLUID_BRIGHTNESS, tissue), 0.0)
    return np.asarray(subpixels.reshape(-1, SIDE, _SUBPIXELS, SIDE, _SUBPIXELS).mean(axis=(2, 4)))


def _compute_ellipse_distance(
    x: np.ndarray, y: np.ndarray, area: np.ndarray, elongation: np.ndarray | float
) -> np.ndarray:
    """Return a squared distance from the centre, which is below 1 inside the upright ellipse of that area."""
    return np.asarray((x * x * elongation + y * y / elongation) * np.pi / np.maximum(area, 1e-9))


def measure_volumes(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the brain and ventricle volumes in millilitres, by counting pixels of the right brightness."""
    from scipy import ndimage

    enlarged = ndimage.zoom(images, (1, _SUBPIXELS, _SUBPIXELS), order=1, grid_mode=True, mode="nearest")
    brain_areas = []
    ventricle_areas = []
    for image in enlarged:
        is_tissue = image > _MIN_TISSUE_BRIGHTNESS
        tissue_brightness = np.median(image[is_tissue]) if is_tissue.any() else 1.0
        is_brain = ndimage.binary_fill_holes(image > _BRAIN_THRESHOLD * tissue_brightness)
        is_inner = ndimage.binary_erosion(is_brain, iterations=3 * _SUBPIXELS)
        is_ventricle = is_inner & (image < _VENTRICLE_THRESHOLD * tissue_brightness)
        brain_areas.append(is_brain.sum())
        ventricle_areas.append(is_ventricle.sum())
    brain_pixels, ventricle_pixels = np.array([brain_areas, ventricle_areas]) / _SUBPIXELS**2
    return brain_pixels / BRAIN_PIXELS_PER_ML, ventricle_pixels / VENTRICLE_PIXELS_PER_ML
