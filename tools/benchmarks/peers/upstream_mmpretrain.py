"""Train with mmpretrain's own configs and MMEngine's own runner.

The package mmsynssl is never imported, so none of its patches applies.
"""

import argparse
import runpy
from pathlib import Path

import mmcv.image.photometric
import mmpretrain
import networks
import torch
from mmengine import Config
from mmengine.runner import Runner
from mmpretrain.registry import MODELS
from torch import Tensor, nn

CONFIGS = Path(mmpretrain.__file__).parent / '.mim/configs'
HUE_PATCH = Path(__file__).parents[3] / 'mmsynssl/compat/mmcv_hue.py'
# The channels of each layer, and the size that leaves about 9,400 values.
PROBE_SHAPES = (96, 10), (256, 6), (384, 5), (384, 5), (256, 6)


@MODELS.register_module()
class PlainAlexNet(nn.Module):
    """A backbone. Frozen, it is never run past the probed layer."""

    def __init__(self, layers: int = 5, frozen: bool = False) -> None:
        super().__init__()
        self.layers = networks.build_alexnet(layers).requires_grad_(not frozen)
        self.frozen = frozen

    def train(self, mode: bool = True) -> 'PlainAlexNet':
        return super().train(mode and not self.frozen)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.layers(images),)


@MODELS.register_module()
class ProbeNeck(nn.Sequential):
    """Resizes and standardizes features, as in our linear probes."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__(
            nn.UpsamplingBilinear2d(size),
            nn.BatchNorm2d(channels, affine=False),
            nn.Flatten(),
        )

    def forward(self, features: tuple[Tensor]) -> tuple[Tensor]:
        return (super().forward(features[0]),)


def build_simclr_config(network: str) -> Config:
    """Return mmpretrain's SimCLR with the network of one of our rows."""
    name = 'simclr/simclr_resnet50_16xb256-coslr-200e_in1k.py'
    config = Config.fromfile(CONFIGS / name)
    channels = 512
    config.model.backbone = dict(type='ResNet', depth=18)
    if network == 'alexnet':
        channels, config.model.backbone = 256, dict(type='PlainAlexNet')
        views = config.train_dataloader.dataset.pipeline[1].transforms[0]
        views[0].scale = 227
    config.model.neck.update(
        in_channels=channels,
        with_last_bn=False,
        with_last_bias=True,
        norm_cfg=dict(type='BN1d'),
    )
    return config


def build_probe_config(layer: int) -> Config:
    """Return mmpretrain's linear probe on one layer from 1 to 5."""
    name = 'simclr/benchmarks/resnet50_8xb512-linear-coslr-90e_in1k.py'
    config = Config.fromfile(CONFIGS / name)
    channels, size = PROBE_SHAPES[layer - 1]
    config.model.backbone = dict(
        type='PlainAlexNet', layers=layer, frozen=True
    )
    config.model.neck = dict(type='ProbeNeck', channels=channels, size=size)
    config.model.head.in_channels = channels * size**2
    config.train_dataloader.dataset.pipeline[1:2] = [
        dict(type='ResizeEdge', scale=256, backend='pillow'),
        dict(type='RandomCrop', crop_size=227),
    ]
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('job', help='alexnet, resnet18, or a layer to probe')
    for name in 'images', 'work-dir':
        parser.add_argument(f'--{name}', required=True)
    for name in 'batch-size', 'workers', 'interval':
        parser.add_argument(f'--{name}', type=int, required=True)
    args = parser.parse_args()
    # Without it, SimCLR's color jitter raises on NumPy 2.
    runpy.run_path(str(HUE_PATCH))['patch_adjust_hue'](mmcv.image.photometric)

    job, gpu = args.job, torch.cuda.is_available()
    config = (
        build_probe_config(int(job))
        if job.isdigit()
        else build_simclr_config(job)
    )
    loader = config.train_dataloader
    loader.dataset = dict(
        type='CustomDataset',
        data_root=args.images,
        pipeline=loader.dataset.pipeline,
    )
    loader.update(
        batch_size=args.batch_size,
        num_workers=args.workers,
        persistent_workers=args.workers > 0,
        pin_memory=gpu,
        sampler=dict(type='InfiniteSampler'),
        collate_fn=dict(type='default_collate'),
    )
    config.optim_wrapper = dict(
        type='AmpOptimWrapper' if gpu else 'OptimWrapper',  # it needs a GPU
        optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=5e-4),
    )
    config.train_cfg = dict(by_epoch=False, max_iters=10**6)
    config.log_processor = dict(by_epoch=False, window_size=args.interval)
    config.default_hooks.logger.interval = args.interval
    config.env_cfg.cudnn_benchmark = True
    config.work_dir = args.work_dir
    unused = 'dataloader', 'cfg', 'evaluator'
    for key in (f'{a}_{b}' for a in ('val', 'test') for b in unused):
        config[key] = None
    config.param_scheduler = None
    Runner.from_cfg(config).train()


if __name__ == '__main__':
    main()
