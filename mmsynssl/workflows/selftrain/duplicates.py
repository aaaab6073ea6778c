"""Detection of edited copies of reference images from small thumbnails.

A copy may be rescaled to any aspect ratio, recompressed, changed in tone,
mirrored, or rotated by any angle about its center. Nearest-neighbor searches
propose a few references for each image, each with an affine transform. A
proposal is verified by warping the reference onto the image.

Transforms are 2 x 2 matrices from the image's coordinates to the reference's,
both of which run from -1 to 1 along each axis.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

THUMBNAIL_SIZE = 32

# The accepted value of one minus the correlation. It is lower for a free
# rotation, whose larger search space yields more chance matches, and grows
# with fine detail, which resampling changes.
_SYMMETRY_TOLERANCE, _ROTATION_TOLERANCE = 0.1, 0.03
_DETAIL_WEIGHT, _MAX_TOLERANCE = 0.4, 0.25
# The accepted local difference in gray levels, beyond what is explained.
_MAX_RESIDUAL = 12
# Contrast below this many gray levels counts as noise.
_NOISE_LEVEL = 0.25

# The four rotations by right angles, each with and without mirroring.
_SYMMETRIES = torch.tensor(
    [
        matrix
        for x, y in itertools.product([1.0, -1.0], repeat=2)
        for matrix in ([[x, 0], [0, y]], [[0, x], [y, 0]])
    ]
)
# Rings about the center, with radii as fractions of half the shorter size.
_RING_RADII = torch.linspace(0.15, 0.6, 7)
_RING_SAMPLE_COUNT = 32
_HARMONIC_COUNT = 9
# A rotation also rescales if the canvas is enlarged or the corners are cut.
_SCALES = 1.05 ** torch.arange(-11, 12)
_ROTATION_PROPOSAL_COUNT = 3
# The number of reference descriptors in one matrix product.
_SEARCH_CHUNK_SIZE = 8192


class Thumbnails(NamedTuple):
    """Images reduced for matching.

    Attributes:
        pixels: N x 32 x 32 gray levels.
        aspect_ratios: N widths over heights of the original images.
    """

    pixels: Tensor
    aspect_ratios: Tensor

    def select(self, indices: Tensor) -> 'Thumbnails':
        """Return the thumbnails at ``indices``."""
        return Thumbnails(self.pixels[indices], self.aspect_ratios[indices])


class _Comparison(NamedTuple):
    """N aligned pairs. The last three fields are N x 32 x 32.

    Attributes:
        correlations: The correlation after band-pass filtering.
        detail: The energy above that band, as an amplitude relative to it.
        images: The smoothed images, zero outside the overlap.
        references: The warped references, likewise.
        masks: 1 in the overlap and 0 elsewhere.
    """

    correlations: Tensor
    detail: Tensor
    images: Tensor
    references: Tensor
    masks: Tensor


def create_thumbnail(image: np.ndarray) -> np.ndarray:
    """Reduce an H x W x 3 RGB image to 32 x 32 uint8 gray levels."""
    gray = Image.fromarray(image).convert('L')
    size = THUMBNAIL_SIZE, THUMBNAIL_SIZE
    # A box filter would alias fine textures differently at each rotation.
    return np.asarray(gray.resize(size, Image.Resampling.BILINEAR))


def _blur(pixels: Tensor, std: float) -> Tensor:
    """Apply a Gaussian filter with ``std`` in pixels to N x 32 x 32 values."""
    positions = torch.arange(THUMBNAIL_SIZE)
    kernel = (-(((positions[:, None] - positions) / std) ** 2) / 2).softmax(1)
    kernel = F.threshold(kernel, 1e-6, 0)  # subnormal numbers are slow
    return kernel @ pixels @ kernel.T


def _sample(pixels: Tensor, points: Tensor) -> Tensor:
    """Interpolate N x 32 x 32 values at N x H x W x 2 points."""
    return F.grid_sample(
        pixels[:, None], points, padding_mode='border', align_corners=False
    )[:, 0]


def _transform_grid(transforms: Tensor, size: int) -> Tensor:
    """Map a grid's pixel centers by N transforms, to N x size x size x 2."""
    shape = [len(transforms), 1, size, size]
    return F.affine_grid(F.pad(transforms, (0, 1)), shape, align_corners=False)


def _get_axis_scales(thumbnails: Thumbnails) -> Tensor:
    """Return N x 2 coordinates (x, y) of half the shorter image size."""
    ratios = thumbnails.aspect_ratios
    return torch.stack([1 / ratios, ratios], 1).clamp(max=1)


def _describe_layout(pixels: Tensor) -> Tensor:
    """Return N x 8 x 8 band-pass filtered values of unit norm."""
    coarse = F.avg_pool2d(pixels - _blur(pixels, 5), 4)
    return F.normalize(coarse.flatten(1)).view_as(coarse)


def _compute_ring_spectra(thumbnails: Thumbnails, scale: float = 1) -> Tensor:
    """Return N x rings x harmonics Fourier coefficients, of unit norm.

    A rotation of the image changes only their phases.
    """
    angles = (
        torch.arange(_RING_SAMPLE_COUNT) * 2 * torch.pi / _RING_SAMPLE_COUNT
    )
    circle = torch.stack([angles.cos(), angles.sin()], 1)
    points = scale * _RING_RADII[:, None, None] * circle
    points = points * _get_axis_scales(thumbnails)[:, None, None]
    rings = _sample(_blur(thumbnails.pixels, 0.5), points)
    rings = rings - rings.mean((1, 2), keepdim=True)
    spectra = torch.fft.rfft(rings)[..., :_HARMONIC_COUNT]
    # Low frequencies dominate every image and identify none.
    spectra = spectra * (torch.arange(_HARMONIC_COUNT) + 1)
    return F.normalize(spectra.flatten(1)).view_as(spectra)


def _describe_rings(spectra: Tensor) -> Tensor:
    """Return unit vectors that are invariant to rotation and mirroring."""
    products = (spectra[:, 1:] * spectra[:, :-1].conj()).real
    products = products.sign() * products.abs().sqrt()
    return F.normalize(torch.cat([spectra.abs(), products], 1).flatten(1))


def _search(queries: Tensor, keys: Tensor, count: int) -> Tensor:
    """Return the N x ``count`` indices of the keys nearest to each query."""
    scores, indices = [], []
    for start in range(0, len(keys), _SEARCH_CHUNK_SIZE):
        chunk = keys[start : start + _SEARCH_CHUNK_SIZE]
        best = (queries @ chunk.T).topk(min(count, len(chunk)))
        scores.append(best.values)
        indices.append(best.indices + start)
    order = torch.cat(scores, 1).topk(count).indices
    return torch.cat(indices, 1).gather(1, order)


def _correlate(
    images: Tensor, references: Tensor, transforms: Tensor
) -> _Comparison:
    """Compare N images with their N warped references, where they overlap."""
    points = _transform_grid(transforms, THUMBNAIL_SIZE)
    # The margin excludes pixels that mix in the fill color of a rotation.
    mask = (points.abs().amax(3) < 0.92).float()
    pairs = torch.stack([images, _sample(references, points)]) * mask
    smooth, local_mean = (
        _blur(pairs, std) * (mask / _blur(mask, std).clamp(min=1e-6))
        for std in (0.8, 2.5)
    )
    # The constant component makes two uniform images correlate.
    noise = _NOISE_LEVEL * mask.sum((1, 2)).sqrt()[:, None].expand(2, -1, -1)
    band = torch.cat([(smooth - local_mean).flatten(2), noise], 2)
    detail = (pairs - smooth).flatten(2).norm(dim=2) / band.norm(dim=2)
    correlations = F.cosine_similarity(band[0], band[1])
    return _Comparison(
        correlations, detail.amin(0), smooth[0], smooth[1], mask
    )


def _compute_max_residuals(comparison: _Comparison) -> Tensor:
    """Return each pair's largest unexplained difference, in gray levels.

    Frames of a fixed camera correlate well, but differ where an object is.
    """
    mask = comparison.masks.flatten(1)
    target = comparison.images.flatten(1).double()
    source = comparison.references.flatten(1).double()
    basis = torch.linalg.vander(source / 128 - 1, N=4) * mask[..., None]
    normal_matrix = basis.mT @ basis + 1e-6 * torch.eye(4)
    tone_curve = torch.linalg.solve(
        normal_matrix, basis.mT @ target[..., None]
    )
    fitted = (basis @ tone_curve)[..., 0]
    residuals = (fitted - target).abs()
    # Misalignment explains an error in proportion to the gradient, aliasing
    # one that is spread out, and clipping one that follows a change of tone.
    gradients = torch.hypot(*torch.gradient(comparison.references, dim=(1, 2)))
    return (
        (residuals - 0.75 * gradients.flatten(1)).amax(1)
        - 4 * residuals.sum(1) / mask.sum(1)
        - 0.5 * (fitted - source).abs().amax(1)
    )


class DuplicateIndex:
    """A search index that finds the reference image which an image copies.

    Args:
        references: The images whose copies are to be found.
    """

    def __init__(self, references: Thumbnails) -> None:
        self.references = references
        layouts = _describe_layout(references.pixels)
        self._layout_keys = torch.cat(
            [
                _sample(layouts, grid.expand(len(layouts), -1, -1, -1))
                for grid in _transform_grid(_SYMMETRIES, layouts.shape[1])
            ]
        ).flatten(1)
        self._spectra = torch.cat(
            [_compute_ring_spectra(references, s) for s in _SCALES.tolist()]
        )
        self._ring_keys = _describe_rings(self._spectra)

    def _propose_symmetry(self, images: Thumbnails) -> tuple[Tensor, Tensor]:
        """Return a reference index and a transform for each image."""
        queries = _describe_layout(images.pixels).flatten(1)
        keys = _search(queries, self._layout_keys, 1)[:, 0]
        count = len(self.references.pixels)
        return keys % count, _SYMMETRIES[keys // count]

    def _propose_rotation(
        self, images: Thumbnails, spectra: Tensor, keys: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the reference index and best transform for each ring key."""
        count = len(self.references.pixels)
        indices, scales = keys % count, _SCALES[keys // count]
        both = torch.stack([spectra.conj(), spectra], 1)
        cross_spectra = (both * self._spectra[keys, None]).sum(2)
        best = torch.fft.irfft(cross_spectra, 360).flatten(1).argmax(1)
        angles, signs = (best % 360).deg2rad(), 1 - 2 * (best // 360)
        cos, sin = angles.cos(), angles.sin()
        rotations = torch.stack([cos, -sin * signs, sin, cos * signs], 1)
        return indices, (
            _get_axis_scales(self.references.select(indices))[:, :, None]
            * (scales[:, None] * rotations).view(-1, 2, 2)
            / _get_axis_scales(images)[:, None]
        )

    def find_originals(self, images: Thumbnails) -> Tensor:
        """Find the reference image that each image is a copy of.

        Args:
            images: A batch of a few hundred thumbnails.

        Returns:
            For each image, the index of its original, or -1.
        """
        spectra = _compute_ring_spectra(images)
        ring_keys = _search(
            _describe_rings(spectra), self._ring_keys, _ROTATION_PROPOSAL_COUNT
        )
        proposals = [self._propose_symmetry(images)] + [
            self._propose_rotation(images, spectra, keys)
            for keys in ring_keys.T
        ]
        comparisons = [
            _correlate(images.pixels, self.references.pixels[indices], matrix)
            for indices, matrix in proposals
        ]
        # Taking the best alignment first keeps a worse one from explaining
        # a local difference as aliasing. The first proposal wins a near tie.
        scores = torch.stack([item.correlations for item in comparisons])
        scores[0] += 1e-3
        choices, rows = scores.argmax(0), torch.arange(len(spectra))
        best = _Comparison(
            *(torch.stack(field)[choices, rows] for field in zip(*comparisons))
        )
        tolerances = _DETAIL_WEIGHT * best.detail**2 + torch.where(
            choices == 0, _SYMMETRY_TOLERANCE, _ROTATION_TOLERANCE
        )
        is_copy = 1 - best.correlations <= tolerances.clamp(max=_MAX_TOLERANCE)
        is_copy &= _compute_max_residuals(best) <= _MAX_RESIDUAL
        indices = torch.stack([indices for indices, _ in proposals])
        return indices[choices, rows].where(is_copy, -1)
