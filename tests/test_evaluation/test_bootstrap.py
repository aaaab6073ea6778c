"""IoU from areas, and the bootstrap interval against closed forms."""

import numpy as np
import pytest

from mmsynssl.evaluation.bootstrap import (
    compute_class_ious,
    compute_gain_interval,
)


def create_areas(intersections):
    """Return one class whose union is 100 pixels in each image."""
    unions = np.full_like(intersections, 100)
    return np.stack([intersections, unions], 1)[..., None]


def test_iou_pools_the_pixels_of_all_images():
    areas = np.array([[[1, 0], [1, 0]], [[0, 0], [9, 0]]])
    np.testing.assert_equal(compute_class_ious(areas), [10, np.nan])


def test_the_interval_matches_the_normal_approximation():
    rng = np.random.default_rng(0)
    baseline, gains = rng.integers(10, 80, 400), rng.integers(-5, 12, 400)
    interval = compute_gain_interval(
        create_areas(baseline + gains), create_areas(baseline)
    )
    radius = 1.96 * gains.std() / 20
    expected = gains.mean() - radius, gains.mean() + radius
    assert interval == pytest.approx(expected, abs=0.1 * radius)


def test_images_without_labels_do_not_change_the_interval():
    areas, baseline = (
        np.concatenate([create_areas(np.array([x])), np.zeros((3, 2, 1), int)])
        for x in (70, 50)
    )
    assert compute_gain_interval(areas, baseline) == (20, 20)
