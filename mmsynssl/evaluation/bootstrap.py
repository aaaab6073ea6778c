"""IoU from per-image areas, and a paired bootstrap over the images."""

import numpy as np

_RESAMPLE_COUNT = 2000
_INTERVAL_PERCENTILES = 2.5, 97.5


def compute_class_ious(areas: np.ndarray) -> np.ndarray:
    """Compute the IoU of each class over a set of images.

    Args:
        areas: N x 2 x C pixel counts: each image's intersections and unions.

    Returns:
        C percentages, NaN for a class that is neither labeled nor predicted.
    """
    intersections, unions = areas.sum(0)
    with np.errstate(invalid='ignore'):
        return 100 * intersections / unions


def compute_gain_interval(
    areas: np.ndarray, baseline_areas: np.ndarray
) -> tuple[float, float]:
    """Estimate a 95% confidence interval for a difference in mIoU.

    Each resample draws the same images for both models. The interval covers
    the choice of test images, and not the randomness of training.

    Args:
        areas: A model's N x 2 x C intersections and unions.
        baseline_areas: Those of the baseline, on the same N images.

    Returns:
        The percentile bounds of the model's mIoU minus the baseline's.
    """
    is_labeled = areas[:, 1].any(1)  # a resample of other images has no mIoU
    pair = areas[is_labeled], baseline_areas[is_labeled]
    rng, image_count, gains = np.random.default_rng(0), len(pair[0]), []
    for _ in range(_RESAMPLE_COUNT):
        indices = rng.integers(image_count, size=image_count)
        score, baseline = (
            np.nanmean(compute_class_ious(x[indices])) for x in pair
        )
        gains.append(score - baseline)
    low, high = np.percentile(gains, _INTERVAL_PERCENTILES)
    return float(low), float(high)
