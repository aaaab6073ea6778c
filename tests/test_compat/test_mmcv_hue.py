"""Negative hue shifts on NumPy 2."""

import numpy as np
import pytest


@pytest.mark.parametrize('backend', ['cv2', 'pillow'])
def test_hue_shifts_in_both_directions(backend):
    import mmcv

    red = np.array([[[0, 0, 255]]], np.uint8)
    for shift, channel in (1 / 3, 1), (-1 / 3, 0):  # to green, and to blue
        shifted = mmcv.adjust_hue(red, shift, backend)[0, 0]
        assert shifted == pytest.approx(255 * np.eye(3)[channel], abs=10)
