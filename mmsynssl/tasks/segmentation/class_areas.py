"""The areas from which IoU is computed, stored for each test image."""

from collections.abc import Sequence

import numpy as np
from mmseg.evaluation import IoUMetric

from mmsynssl.registry import METRICS
from mmsynssl.tasks.segmentation.masks import IGNORE_INDEX
from mmsynssl.utils import atomic_write


@METRICS.register_module()
class DumpClassAreas(IoUMetric):
    """Writes each image's intersection and union for each class.

    It reports no score. The file holds an N x 2 x C int64 array, with the
    pixel counts of the intersections and the unions of N images and C classes.

    Args:
        out_file_path: The ``.npy`` file to write.
        ignore_index: The label of pixels without a class.
    """

    def __init__(
        self, out_file_path: str, ignore_index: int = IGNORE_INDEX
    ) -> None:
        super().__init__(ignore_index, prefix='areas')
        self.out_file_path = out_file_path

    def compute_metrics(self, results: Sequence) -> dict[str, float]:
        areas = np.array([[x.numpy() for x in row[:2]] for row in results])
        with atomic_write(self.out_file_path) as path, path.open('wb') as file:
            np.save(file, areas.astype(np.int64))
        return {}
