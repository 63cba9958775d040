"""An image as a few numbers: its scores on the principal components of all the images."""

import numpy as np

COMPONENTS = 8
_MOST_IMAGES = 500


def principal_axes(pixels: np.ndarray) -> np.ndarray:
    """Components x pixels, from evenly spaced images. Those beyond the images' rank are zero."""
    sample = pixels[:: -(-len(pixels) // _MOST_IMAGES)].reshape(-1, pixels[0].size).astype(np.float64)
    sample -= sample.mean(axis=0)
    variances, mixtures = (each[..., ::-1][..., :COMPONENTS] for each in np.linalg.eigh(sample @ sample.T))
    is_real = variances > 1e-9 * variances[0]
    axes = np.zeros((COMPONENTS, sample.shape[1]), np.float32)
    axes[: is_real.sum()] = (mixtures[:, is_real] / np.sqrt(variances[is_real])).T @ sample
    # An eigenvector's sign is arbitrary, and a fit must repeat.
    return np.asarray(axes * np.sign(axes[np.arange(COMPONENTS), np.abs(axes).argmax(axis=1)])[:, None])
