"""Images of the data samples of dense tasks."""

import os

import cv2
import numpy as np
from mmseg.structures import SegDataSample
from torch import Tensor

from mmsynssl.utils.images import read_image


def read_sample_image(sample: SegDataSample, inputs: Tensor) -> np.ndarray:
    """Return the RGB image of a test sample, at the size of its prediction.

    Args:
        sample: The data sample.
        inputs: The 3 x H x W BGR output of its pipeline. It stands in for the
            image of a rendered view, which has no file.
    """
    if os.path.isfile(sample.img_path):
        image = read_image(sample.img_path)
    else:
        image = inputs.flip(0).permute(1, 2, 0).byte().cpu().numpy()
    return cv2.resize(
        image, sample.ori_shape[1::-1], None, 0, 0, cv2.INTER_AREA
    )
