"""Detection of depth and normal maps that are read in a wrong convention."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmsynssl.geometry.cameras import ray_length_to_z
from mmsynssl.geometry.maps import compute_angular_error, compute_normals
from mmsynssl.geometry.views import View

# A median depth in meters outside of this range indicates a wrong unit.
_MIN_MEDIAN_DEPTH = 0.05
_MAX_MEDIAN_DEPTH = 100.0
# Limit in degrees on the median angle between stored normals and those
# computed from depth. Smooth shading and depth quantization stay below it.
_MAX_DISAGREEMENT = 15.0
_AXES = 'xyz'


@dataclass(frozen=True)
class Diagnosis:
    """The result of ``diagnose_conventions``.

    Args:
        depth: Median valid depth in meters.
        disagreement: Median angle in degrees between the stored normals and
            those computed from depth.
        errors: One message for each wrong convention, with its fix.
    """

    depth: float
    disagreement: float
    errors: list[str]


def _measure_curvature(normals: Sequence[np.ndarray]) -> float:
    """Measure how far the flattest surfaces are from planar, in degrees.

    This is the 15th percentile of the angle between normals that are an eighth
    of the image apart.
    """
    angles = []
    for normal in normals:
        for oriented in normal, normal.swapaxes(0, 1):
            offset = max(1, len(oriented) // 8)
            a = oriented[offset::2, ::2]
            b = oriented[:-offset:2, ::2]
            angles.append(compute_angular_error(a, b)[a.any(2) & b.any(2)])
    all_angles = np.concatenate(angles)
    return float(np.percentile(all_angles, 15)) if all_angles.size else 0.0


def _sample_valid_pairs(
    *normals: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Subsample two lists of normal maps to (N, 3) where both are valid."""
    a, b = (
        np.concatenate([x.reshape(-1, 3) for x in maps]) for maps in normals
    )
    valid_indices = np.flatnonzero(a.any(1) & b.any(1))
    sampled_indices = valid_indices[:: max(1, len(valid_indices) // 20_000)]
    return a[sampled_indices], b[sampled_indices]


def _check_depth_unit(median_depth: float) -> str | None:
    """Return an error message if ``median_depth`` is implausible."""
    if _MIN_MEDIAN_DEPTH <= median_depth <= _MAX_MEDIAN_DEPTH:
        return None
    if median_depth < _MIN_MEDIAN_DEPTH:
        hint = 'metres were read as millimetres. Set "depth_unit": "m"'
    elif median_depth < 600:
        hint = (
            'it looks like centimetres, or millimetres for a close scene. '
            'Set "depth_unit"'
        )
    else:
        hint = 'it looks like millimetres. Set "depth_unit": "mm"'
    return f'The median depth is {median_depth:.3g} m: {hint} in camera.json.'


def _check_normal_axes(stored: np.ndarray, derived: np.ndarray) -> str | None:
    """Return an error message if flipped or swapped axes fit better.

    ``stored`` and ``derived`` are corresponding normals of shape (N, 3).
    """

    def compute_error(order: Sequence[int], signs: Sequence[int]) -> float:
        # A flipped axis may affect too few pixels to change the median.
        return float(
            compute_angular_error(stored[:, order] * signs, derived).mean()
        )

    candidates = itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    )
    order, signs = min(
        candidates, key=lambda candidate: compute_error(*candidate)
    )
    current_error = compute_error((0, 1, 2), (1, 1, 1))
    if compute_error(order, signs) > 0.75 * current_error - 1:
        return None
    if order != (0, 1, 2):
        problem = 'have swapped axes'
    elif signs == (-1, -1, -1):
        problem = 'point away from the camera, with every axis flipped'
    else:
        flipped = [axis for axis, sign in zip(_AXES, signs) if sign < 0]
        problem = f'have a flipped {" and ".join(flipped)} axis'
    direction_names = ('right', 'left'), ('down', 'up'), ('forward', 'back')
    axes = [
        direction_names[axis][signs[axis] < 0] for axis in np.argsort(order)
    ]
    return (
        f'The normals {problem}. As they are read now, their channels mean '
        f'"{" ".join(axes)}": set "normal_axes" in camera.json accordingly.'
    )


def diagnose_conventions(views: Sequence[View]) -> Diagnosis:
    """Check the depth unit, the depth type and the normal axes of views.

    Args:
        views: Views of one dataset, with depth and normal maps.

    Returns:
        Summary statistics, and a message for each wrong convention.
    """
    depths = np.concatenate([view.depth[view.depth > 0] for view in views])
    if not depths.size:
        return Diagnosis(0, 0, ['No pixel has a valid depth.'])
    median_depth = float(np.median(depths))

    def derive_normals(power: int) -> list[np.ndarray]:
        """Compute normals after ``power`` ray-length-to-z conversions."""
        return [
            compute_normals(
                view.depth
                * ray_length_to_z(np.ones_like(view.depth), view.intrinsics)
                ** power,
                view.intrinsics,
                step=max(2, min(view.size) // 50),
            )
            for view in views
        ]

    # Planes appear curved when ray length and z depth are confused.
    derived = {power: derive_normals(power) for power in (0, 1, -1)}
    curvatures = {
        power: _measure_curvature(maps) for power, maps in derived.items()
    }
    power = min(
        curvatures,
        key=lambda p: curvatures[p] if p == 0 else 1.5 * curvatures[p] + 0.3,
    )
    errors = [
        _check_depth_unit(median_depth),
        {
            1: 'Depth is ray length but was read as z, so planes are curved. '
            'Set "depth_kind": "ray" in camera.json.',
            -1: 'Depth is z but was converted as ray length, so planes are '
            'curved. Set "depth_kind": "z" in camera.json.',
        }.get(power),
    ]

    # Wide stencils tolerate noisy depth, and narrow ones resolve fine detail.
    stored = [view.normal for view in views]
    narrow_derived = [compute_normals(v.depth, v.intrinsics) for v in views]
    pairs = [
        _sample_valid_pairs(stored, maps)
        for maps in (derived[power], narrow_derived)
    ]
    if not all(len(a) for a, _ in pairs):
        return Diagnosis(
            median_depth, 0, ['No pixel has a valid unit normal.']
        )
    disagreement = min(
        float(np.median(compute_angular_error(*p))) for p in pairs
    )
    errors.append(_check_normal_axes(*pairs[0]))
    if disagreement > _MAX_DISAGREEMENT and not any(errors):
        errors.append(
            f'Normals and depth disagree by {disagreement:.0f} degrees. The '
            'normals may be in the world frame, the focal length may be '
            'wrong, or the depth may be noisy. Check the intrinsics, or '
            'omit the normals so that they are computed from depth.'
        )
    return Diagnosis(median_depth, disagreement, list(filter(None, errors)))
