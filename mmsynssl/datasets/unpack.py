"""Applying the transforms of a packed batch, on any device.

Every branch is decided from the host's copy of the batch, so nothing here
synchronizes with a GPU.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from mmsynssl.datasets.batch import (
    Batch,
    exclude_patches,
    map_tensors,
    transfer_tensors,
)
from mmsynssl.datasets.targets import compute_derived_target
from mmsynssl.geometry import compute_contours
from mmsynssl.geometry.cameras import Size
from mmsynssl.registry import TRANSFORMS
from mmsynssl.store.views import get_normal_table

# A CPU processes a batch in chunks whose maps fit in each core's cache.
_PIXELS_PER_THREAD = 100_000
# Smaller chunks can skip more of the color changes that were not sampled.
_PIXELS_PER_COLOR_CHUNK = 50_000

_get_color_transform = functools.cache(TRANSFORMS.get)


@functools.cache
def _get_normal_planes(device: torch.device) -> Tensor:
    """Return ``get_normal_table`` as a 3 x 65,536 tensor."""
    table = torch.from_numpy(get_normal_table()).T.contiguous()
    return table.to(device, non_blocking=True)


@functools.lru_cache(maxsize=64)
def _get_indices(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device)


@functools.lru_cache(maxsize=64)
def _get_pixel_centers(size: Size, device: torch.device) -> tuple[Tensor, ...]:
    """Return the W x coordinates and H x 1 y coordinates in a unit square."""
    u, v = ((_get_indices(length, device) + 0.5) / length for length in size)
    return u, v[:, None]


class _SourceMapping:
    """Maps the pixels of a batch's views to the pixels of their sources.

    Args:
        host_batch: The batch on the host.
        batch: The same batch on the device.
    """

    def __init__(self, host_batch: Batch, batch: Batch) -> None:
        skew = host_batch['homography'].numpy()[
            ..., (0, 1, 2, 2), (1, 0, 0, 1)
        ]
        self._is_rotated = abs(skew).max() > 1e-9
        matrix = batch['homography'].view(-1, 3, 3, 1, 1)
        if self._is_rotated:
            self._coefficients = matrix.unbind(2)
        else:
            self._coefficients = matrix.flatten(1, 2).unbind(1)
        # The padding beyond a source's last pixel must not be blended in.
        self._limits = (batch['extent'] - 0.5).view(-1, 2, 1, 1).unbind(1)

    def compute_points(self, size: Size) -> tuple[Tensor, Tensor, Tensor]:
        """Return the source's x and y, and its z divided by the view's.

        The three broadcast to N x H x W. Unless a view is rotated, x depends
        only on the column and y only on the row, and they are not expanded.
        """
        max_x, max_y = self._limits
        u, v = _get_pixel_centers(size, max_x.device)
        if self._is_rotated:
            x_axis, y_axis, origin = self._coefficients
            x, y, z = (x_axis * u + (y_axis * v + origin)).unbind(1)
            x, y = x.div_(z), y.div_(z)
        else:
            scale_x, _, left, _, scale_y, top, _, _, z = self._coefficients
            x, y = (scale_x * u).add_(left), (scale_y * v).add_(top)
        x, y = x.clamp_(min=0.5), y.clamp_(min=0.5)
        return x.minimum(max_x), y.minimum(max_y), z


def _select_channel(images: Tensor, channel: Tensor) -> Tensor:
    """Index B x S x C x H x W by B x V channels, giving B x V x 1 x H x W."""
    samples, sources = (
        _get_indices(n, images.device) for n in images.shape[:2]
    )
    return images[samples[:, None], sources, channel].unsqueeze(2)


def _resample_images(sources: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Sample B x S x C x H x W uint8, giving N x C x H x W in [0, 1]."""
    sources = sources.flatten(0, 1).float()
    height, width = sources.shape[2:]
    x, y = torch.broadcast_tensors(x * (2 / width) - 1, y * (2 / height) - 1)
    # The views of one source are sampled as one tall image.
    grid = torch.stack([x, y]).view(2, len(sources), -1, x.shape[2])
    images = F.grid_sample(sources, grid.movedim(0, -1), align_corners=False)
    images = images.mul_(1 / 255).unflatten(2, (-1, x.shape[1]))
    return images.swapaxes(1, 2).flatten(0, 1)


def _iterate_images(
    host_batch: Batch, batch: Batch, x: Tensor, y: Tensor, one_channel: bool
) -> Iterator[Tensor]:
    """Yield the resampled and recolored images, in chunks."""
    transforms = [
        (_get_color_transform(key.split()[1]), parameters.flatten(0, 1))
        for key, parameters in host_batch['color'].items()
    ]
    needs_color = any(transform.mixes_channels for transform, _ in transforms)
    sources = batch['img'].movedim(-1, 2)
    if one_channel and not needs_color:
        sources = _select_channel(sources, batch['channel'])
    images = _resample_images(sources, x, y)
    if not transforms:
        yield images
        return
    chunk_size = len(images)
    if images.is_cpu:
        chunk_size = -(-_PIXELS_PER_COLOR_CHUNK // images[0, 0].numel())
    for start in range(0, len(images), chunk_size):
        rows = slice(start, start + chunk_size)
        chunk = images[rows]
        for transform, parameters in transforms:
            chunk = transform.apply(chunk, parameters[rows])
        if one_channel and needs_color:
            channel = batch['channel'].view(-1, 1)[rows]
            chunk = _select_channel(chunk[:, None], channel)[:, 0]
        yield chunk


def _resample_maps(
    batch: Batch, x: Tensor, y: Tensor, z: Tensor
) -> dict[str, Tensor]:
    """Sample each map at the nearest pixel, and dequantize it."""
    indices = torch.add(x.long(), y.long(), alpha=batch['img'].shape[3])
    source_count = batch['img'].shape[:2].numel()
    flat_indices = indices.view(source_count, -1)
    maps = {}
    for name, sources in batch['maps'].items():
        values = sources.reshape(source_count, -1).gather(1, flat_indices)
        values = values.view_as(indices)
        if name == 'contour':
            values = compute_contours(values)
        elif name == 'depth':
            scale = batch['depth_unit'].view(-1, 1, 1) / z
            values = values.view(torch.uint16).float().mul_(scale)
        elif values.dtype == torch.int16:
            values = values.view(torch.uint16).int()
        if name == 'normal':
            planes = _get_normal_planes(x.device)
            planes = planes.index_select(1, values.view(-1))
            planes = planes.view(3, len(values), -1).swapaxes(0, 1)
            rotated = batch['rotation'].flatten(0, 1).mT @ planes
            values = rotated.unflatten(2, values.shape[1:])
        maps[name] = values
    return maps


def _unpack_chunk(
    host_batch: Batch, batch: Batch, one_channel: bool
) -> Iterator[tuple[str, Tensor]]:
    """Yield the name of an output and its next rows."""
    size, target_size = map(tuple, host_batch['sizes'].numpy()[0].tolist())
    mapping = _SourceMapping(host_batch, batch)
    x, y, z = mapping.compute_points(size)
    for images in _iterate_images(host_batch, batch, x, y, one_channel):
        yield 'img', images
    if batch['maps']:
        if target_size != size:
            x, y, z = mapping.compute_points(target_size)
        yield from _resample_maps(batch, x, y, z).items()


def _split_batch(batch: Batch) -> Iterator[Batch]:
    """Yield the chunks of samples in which a CPU processes a batch."""
    sample_count, view_count = batch['homography'].shape[:2]
    pixel_count = view_count * int(batch['sizes'][0, 0].prod())
    chunk_size = -(
        -_PIXELS_PER_THREAD * torch.get_num_threads() // pixel_count
    )
    for start in range(0, sample_count, chunk_size):
        rows = slice(start, start + chunk_size)
        yield map_tensors(batch, operator.itemgetter(rows))


def unpack_views(
    batch: Batch, device: torch.device, one_channel: bool = False
) -> tuple[Tensor, dict[str, Tensor]]:
    """Move a collated batch to a device and apply its transforms there.

    Args:
        batch: The output of ``collate_views``, on the host: B samples of V
            views, made from S sources, where S is V or 1. ``img``
            (B x S x H x W x 3) and ``maps`` (B x S x H x W) are as stored,
            padded beyond each view's ``extent``. ``homography`` maps a view's
            unit square to its source's pixels.
        device: The device of the result.
        one_channel: Whether to keep only each view's sampled ``channel``.

    Returns:
        The images, as N x C x H x W floats in [0, 1] with N = B * V, and the
        targets by name, with N rows each. ``normal`` is N x 3 x H x W,
        ``instance`` is int32, and other built-in maps are N x H x W.
    """
    host_batch = batch = exclude_patches(batch)
    if device.type == 'cpu':
        chunks = [(chunk, chunk) for chunk in _split_batch(batch)]
    else:
        batch = transfer_tensors(
            batch, lambda x: x.to(device, non_blocking=True)
        )
        chunks = [(host_batch, batch)]
    outputs = defaultdict(list)
    with torch.autocast(device.type, enabled=False):
        for host_chunk, chunk in chunks:
            for name, rows in _unpack_chunk(host_chunk, chunk, one_channel):
                outputs[name].append(rows)
        targets = {
            name: torch.cat(tensors) if len(tensors) > 1 else tensors[0]
            for name, tensors in outputs.items()
        }
        targets |= map_tensors(batch['cameras'], lambda x: x.flatten(0, 1))
        for name in batch.get('derived_targets', ()):
            targets[name] = compute_derived_target(name, targets)
    return targets.pop('img'), targets
