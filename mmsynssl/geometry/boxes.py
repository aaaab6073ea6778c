"""Bounding boxes of the instances in an instance map."""

import numpy as np
from scipy import ndimage


def compute_boxes(instance: np.ndarray) -> dict[int, list[int]]:
    """Compute the smallest box around the pixels of each instance.

    Args:
        instance: Instance ids of shape (H, W), where 0 is the background.

    Returns:
        For each id that occurs, in ascending order, x1, y1, x2 and y2 at the
        edges of pixels. The top left pixel alone has the box 0, 0, 1, 1.
    """
    return {
        index: [
            window[1].start,
            window[0].start,
            window[1].stop,
            window[0].stop,
        ]
        for index, window in enumerate(ndimage.find_objects(instance), 1)
        if window
    }
