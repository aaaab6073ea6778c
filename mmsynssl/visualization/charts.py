"""Charts of training curves, convolution filters and features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import to_pil_image
from torchvision.utils import make_grid

#: The values of a scalar by training step.
Curve = dict[int, float]

_MAX_FILTER_COUNT = 96


def get_run_color(index: int) -> str:
    """Return a run's color: ten saturated ones, then their light variants."""
    return to_hex(colormaps['tab20'](index % 10 * 2 + index // 10 % 2))


def _create_axes() -> Any:
    figure = Figure((3.2, 2.1), dpi=130)
    figure.subplots_adjust(left=0.19, right=0.95, top=0.92, bottom=0.13)
    axes = figure.add_subplot()
    axes.spines[['top', 'right']].set_visible(False)
    return axes


def _render_axes(axes: Any) -> Image.Image:
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert('RGB')


def plot_curves(runs: Mapping[int, Sequence[Curve]]) -> Image.Image:
    """Plot the mean and range over seeds of one scalar.

    Args:
        runs: A curve for each seed, by the run index that selects the color.

    Returns:
        The chart.
    """
    axes = _create_axes()
    for index, curves in runs.items():
        steps = sorted(set().union(*curves))
        values = [[c[step] for c in curves if step in c] for step in steps]
        low, mean, high = (
            list(map(f, values)) for f in (np.min, np.mean, np.max)
        )
        color, marker = get_run_color(index), '.' if len(steps) < 10 else ''
        axes.plot(steps, mean, color=color, marker=marker)
        axes.fill_between(steps, low, high, color=color, alpha=0.2, lw=0)
    axes.locator_params(nbins=4)
    axes.locator_params('x', integer=True, min_n_ticks=1)
    axes.grid(alpha=0.3)
    return _render_axes(axes)


def plot_domains(synthetic: np.ndarray, real: np.ndarray) -> Image.Image:
    """Plot two sets of features on their first two principal components.

    Args:
        synthetic: Features of synthetic images, of shape (N, D).
        real: Features of real images, of shape (M, D).

    Returns:
        The scatter plot.
    """
    features = np.concatenate([synthetic, real])
    u, s, _ = np.linalg.svd(features - features.mean(0), full_matrices=False)
    points = np.split(u[:, :2] * s[:2], [len(synthetic)])
    axes = _create_axes()
    axes.figure.subplots_adjust(left=0.03, bottom=0.03, top=0.87)
    axes.scatter(*points[0].T, 10, '#999', label='synthetic')
    axes.scatter(*points[1].T, 14, '#b0126b', marker='^', label='real')
    axes.set(xticks=[], yticks=[])
    axes.legend(loc=(0, 1), ncols=2, frameon=False)
    return _render_axes(axes)


def draw_filters(weight: Tensor) -> Image.Image:
    """Draw up to 96 filters, each scaled to its peak, with zero as mid-gray.

    Args:
        weight: Convolution weights of shape (N, C, H, W), with C of 1 or 3.

    Returns:
        The grid of filters.
    """
    weight = weight[:_MAX_FILTER_COUNT].detach().float().cpu()
    peaks = weight.abs().amax((1, 2, 3), keepdim=True).clamp(1e-12)
    grid = make_grid(weight / peaks / 2 + 0.5, 12, padding=1, pad_value=1)
    image = to_pil_image(grid)
    zoom = -(-400 // image.width)
    size = image.width * zoom, image.height * zoom
    return image.resize(size, Image.Resampling.NEAREST)
