"""Measure the images per CPU-second that the paper's PixelNet labels.

Sparse labeling evaluates the teacher at the pixels that the student samples.
The baseline upsamples all features, concatenates them, and runs the MLP on
valid pixel. Chunked dense prediction is timed too. All three run in float32 on
the CPU with the same weights and image, and must give the same normals.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import cv2
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from mmengine.registry import MODELS
from torch import Tensor

from mmsynssl.apis import load_config
from mmsynssl.ops.conv_dispatch import use_fast_convolutions
from mmsynssl.tasks.pixelnet.hypercolumns import sample_pixels
from mmsynssl.tasks.selftrain import PseudoLabeler
from mmsynssl.utils import write_json
from mmsynssl.utils.images import get_sample_image_paths, read_image
from mmsynssl.utils.memory import disable_heap_trimming

CONFIG = 'mmsynssl::selftrain/normals_f.py'
BASELINE_CHUNK_SIZE = 4096
TOLERANCE = 1e-3


def predict_baseline(model: Any, image: Tensor) -> Tensor:
    """Return H x W x 3 normals from a dense hypercolumn map."""
    inputs = model.data_preprocessor(dict(inputs=[image]))['inputs']
    size, head = inputs.shape[2:], model.decode_head
    features = [
        F.interpolate(x, size, mode='bilinear')[0]
        for x in model.extract_feat(inputs)
    ]
    hypercolumns = torch.cat(features).flatten(1).T
    outputs = [
        head.rest(head.first(x))
        for x in hypercolumns.split(BASELINE_CHUNK_SIZE)
    ]
    return F.normalize(torch.cat(outputs)).unflatten(0, size)


def _time_call(function: Callable[[], Tensor]) -> tuple[Tensor, float]:
    start = time.process_time()
    return function(), time.process_time() - start


@torch.no_grad()
def measure_throughput(size: int = 224) -> dict[str, dict[str, float]]:
    """Time the three methods on one image of ``size`` x ``size`` pixels.

    Returns:
        For ``labels`` and ``dense_prediction``, the images per CPU-second of
        this package (``ours``) and of the baseline (``peer``).
    """
    disable_heap_trimming()
    torch.manual_seed(0)
    config = load_config(CONFIG).model
    config.decode_head.hidden_std = None
    with DefaultScope.overwrite_default_scope('mmseg'):
        model = MODELS.build(config).eval()
    rgb = cv2.resize(read_image(get_sample_image_paths()[0]), (size, size))
    image = torch.from_numpy(rgb).permute(2, 0, 1)
    labeler = PseudoLabeler(model)
    valid = torch.ones(1, size * size, dtype=torch.bool)
    pixels = sample_pixels(valid, model.decode_head.pixels)

    with use_fast_convolutions():  # as in training and in offline labeling
        labeler.label_pixels([image], pixels)  # warms up
        sparse, sparse_time = _time_call(
            lambda: labeler.label_pixels([image], pixels)
        )
        dense, dense_time = _time_call(
            lambda: labeler.label_images([image])[0]
        )
    baseline, baseline_time = _time_call(
        lambda: predict_baseline(model, image)
    )
    for actual, expected in (
        (dense, baseline),
        (sparse, baseline.flatten(0, 1)[pixels]),
    ):
        torch.testing.assert_close(actual, expected, rtol=0, atol=TOLERANCE)
    return dict(
        labels=dict(ours=1 / sparse_time, peer=1 / baseline_time),
        dense_prediction=dict(ours=1 / dense_time, peer=1 / baseline_time),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--side', type=int, default=224, help='the image size')
    parser.add_argument('--out', help='a JSON file for the results')
    args = parser.parse_args()
    rows = measure_throughput(args.side)
    print(json.dumps(rows, indent=2))
    for name, row in rows.items():
        print(f'{name}: {row["ours"] / row["peer"]:.2f} times the baseline')
    if args.out:
        write_json(args.out, rows)


if __name__ == '__main__':
    main()
