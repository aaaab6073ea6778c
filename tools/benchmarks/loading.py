"""Pairs per CPU-second of one loader, from SceneNet's files and once packed.

Both go through the paper config's dataset, and must give the same batch.
`loading` is a worker's part: every target decoded or derived from depth, and
collated. `loading_finished` adds the warps, crops and contours, which are the
same work for both and run on the GPU if there is one.
"""

import argparse
import time
from typing import Any

import cv2
import torch
from mmengine import DefaultScope

from mmsynssl.apis import load_config
from mmsynssl.datasets import unpack_views
from mmsynssl.engine.dataloader import ResumableDataLoader
from mmsynssl.utils import write_json
from mmsynssl.utils.memory import disable_heap_trimming

CONFIG = 'mmsynssl::synssl/alexnet_scenenet.py'
TARGETS = 'depth', 'contour', 'normal'


def iterate_batches(data_root: str) -> Any:
    """Load the paper config's batches, with the targets of its model."""
    loader = load_config(CONFIG).train_dataloader
    loader.update(
        batch_size=32, num_workers=0, sampler=dict(type='WholeBatchSampler')
    )
    loader.dataset.update(data_root=data_root, targets=TARGETS, cache=False)
    with DefaultScope.overwrite_default_scope('mmsynssl'):
        return ResumableDataLoader(loader, seed=0).iterate_batches(0, 10**6)


def measure_loading(packed: str, files: str, count: int) -> dict[str, dict]:
    """Measure both rows over ``count`` batches after the first."""
    disable_heap_trimming()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    loaders = dict(ours=iterate_batches(packed), peer=iterate_batches(files))
    ours, peer = map(next, loaders.values())
    torch.testing.assert_close(ours, peer)
    pair_count = count * len(ours['img'])
    load_seconds, transform_seconds = (
        dict(ours=0.0, peer=0.0),
        dict(ours=0.0, peer=0.0),
    )
    for _ in range(count):
        for name, loader in loaders.items():
            start = time.process_time()
            batch = next(loader)
            middle = time.process_time()
            unpack_views(batch, torch.device('cpu'), one_channel=True)
            load_seconds[name] += middle - start
            transform_seconds[name] += time.process_time() - middle
    return dict(
        loading={name: pair_count / load_seconds[name] for name in loaders},
        loading_finished={
            name: pair_count / (load_seconds[name] + transform_seconds[name])
            for name in loaders
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('packed', help='what `mmsynssl pack FILES` wrote')
    parser.add_argument('files', help='SceneNet RGB-D as it is published')
    parser.add_argument('--batches', type=int, default=20)
    parser.add_argument('--out', required=True, help='a JSON file')
    args = parser.parse_args()
    write_json(
        args.out, measure_loading(args.packed, args.files, args.batches)
    )


if __name__ == '__main__':
    main()
