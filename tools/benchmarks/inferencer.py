"""Measure the images per CPU-second of Inferencer and of its bare network.

The bare network maps a normalized batch to its raw outputs. Inferencer takes
uint8 arrays of 640 x 480, and also resizes and normalizes them, upsamples and
decodes the outputs, and returns NumPy arrays. Both run on the CPU with the
same convolutions, and their calls alternate.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import torch

from mmsynssl.apis import Inferencer, load_config
from mmsynssl.apis.loading import build_from_stored_config
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable
from mmsynssl.ops.conv_dispatch import use_fast_convolutions
from mmsynssl.utils import write_json
from mmsynssl.utils.images import get_sample_image_paths, read_image

CONFIG = 'mmsynssl::benchmarks/normals/fcn_alexnet_nyuv2.py'
IMAGE_SIZE = 640, 480


def build_inferencer(config_path: str) -> Inferencer:
    """Return an ``Inferencer`` of a config's model, with random weights."""
    settings = to_serializable(load_config(config_path).to_dict())
    model = build_from_stored_config(settings['model'], settings, config_path)
    content = dict(meta=dict(settings=settings), state_dict=model.state_dict())
    with tempfile.TemporaryDirectory() as directory:
        torch.save(content, path := Path(directory, 'model.pth'))
        return Inferencer(path, 'cpu')


@torch.no_grad()
def measure_throughput(
    inferencer: Inferencer, repeats: int
) -> dict[str, float]:
    """Time one batch, of an mmsegmentation model.

    Returns:
        The median images per CPU-second of ``Inferencer`` (``ours``) and of
        the bare network (``peer``).
    """
    paths = get_sample_image_paths()[: inferencer.batch_size]
    images = [cv2.resize(read_image(path), IMAGE_SIZE) for path in paths]
    model, batches = inferencer.model, []
    with model.backbone.register_forward_pre_hook(
        lambda _, args: batches.append(args[0])
    ):
        inferencer(images)

    def run_network() -> None:
        with use_fast_convolutions():
            for inputs in batches:
                model(inputs, mode='tensor')

    functions = dict(ours=lambda: inferencer(images), peer=run_network)
    seconds: dict[str, list[float]] = dict(ours=[], peer=[])
    for _ in range(repeats):
        for name, function in functions.items():
            start = time.process_time()
            function()
            seconds[name].append(time.process_time() - start)
    return {
        name: len(images) / statistics.median(values)
        for name, values in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--config', default=CONFIG, help='an mmseg model')
    parser.add_argument('--checkpoint', help='a trained one, in its place')
    parser.add_argument('--repeats', type=int, default=15)
    parser.add_argument('--out', help='a JSON file for the results')
    args = parser.parse_args()
    inferencer = (
        Inferencer(args.checkpoint, 'cpu')
        if args.checkpoint
        else build_inferencer(args.config)
    )
    row = measure_throughput(inferencer, args.repeats)
    print(json.dumps(row, indent=2))
    print(f'Inferencer adds {row["peer"] / row["ours"] - 1:.1%}')
    if args.out:
        write_json(args.out, dict(inferencer=row))


if __name__ == '__main__':
    main()
