"""This module finds the principal components by which an image is reduced to a few numbers."""

import math

import numpy as np

IMAGE_COMPONENTS = 8
_MAX_IMAGES = 500
# A component with less than this share of the largest variance is rounding error.
_MIN_RELATIVE_VARIANCE = 1e-9


def compute_principal_axes(pixels: np.ndarray) -> np.ndarray:
    """Return the principal axes of an evenly spaced sample of the images.

    Args:
        pixels: An array of images x height x width.

    Returns:
        A matrix of components x pixels. The axes beyond the rank of the images are zero.
    """
    step = math.ceil(len(pixels) / _MAX_IMAGES)
    sample = pixels[::step].reshape(-1, pixels[0].size).astype(np.float64)
    sample -= sample.mean(axis=0)
    # The eigenvectors of the Gram matrix give each axis as a mixture of the images.
    eigenvalues, eigenvectors = np.linalg.eigh(sample @ sample.T)
    variances = eigenvalues[::-1][:IMAGE_COMPONENTS]
    mixtures = eigenvectors[:, ::-1][:, :IMAGE_COMPONENTS]
    is_nonzero = variances > _MIN_RELATIVE_VARIANCE * variances[0]
    axes = np.zeros((IMAGE_COMPONENTS, sample.shape[1]), np.float32)
    axes[: is_nonzero.sum()] = (mixtures[:, is_nonzero] / np.sqrt(variances[is_nonzero])).T @ sample
    # An eigenvector's sign is arbitrary and a fit must repeat, so each axis's largest entry is made positive.
    largest_entries = axes[np.arange(IMAGE_COMPONENTS), np.abs(axes).argmax(axis=1)]
    return np.asarray(axes * np.sign(largest_entries)[:, None])
