"""Capturing the images that an OpenMMLab visualizer draws, on any rank.

Visualizer methods are decorated with ``master_only``, and each library's hook
chooses its own file names, so a distributed test would draw only the samples
of rank 0, under names that collide.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mmengine.dist import utils as dist_utils
from mmengine.visualization import Visualizer


@contextmanager
def capture_images(visualizer: Visualizer) -> Iterator[list[np.ndarray]]:
    """Enable ``visualizer`` on this rank, and collect its images.

    Args:
        visualizer: Its ``add_image`` writes nothing inside the context.

    Yields:
        A list that receives each (H, W, 3) RGB image passed to ``add_image``.
    """
    images = []

    def add_image(name: str, image: np.ndarray, *_: Any, **__: Any) -> None:
        images.append(image)

    is_main_process = dist_utils.is_main_process
    dist_utils.is_main_process = lambda group=None: True
    visualizer.add_image = add_image
    try:
        yield images
    finally:
        dist_utils.is_main_process = is_main_process
        del visualizer.add_image
