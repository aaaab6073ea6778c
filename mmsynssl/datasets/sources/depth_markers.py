"""Recognition of the values that tools write where there is no depth.

Sensors mark a pixel without a reading, and renderers mark the background,
with 0, a negative number, NaN, infinity, the largest value of the data type,
or the distance of a far clipping plane.
"""

import numpy as np

# The largest values of float16 and uint16, which remain markers after a
# conversion to another type or from millimeters to meters.
_SATURATED_VALUES = np.array([65504, 65535, 65.535], np.float32)
_MAX_STORED_VALUE = 1e9
# All of the following distances are in meters.
_MIN_DEPTH = 0.01
# A constant depth that is nearer than this is taken for a frontal surface.
_MIN_BACKGROUND_DEPTH = 8.0
# A store has millimeter steps up to this depth, and coarser steps beyond.
_MAX_MILLIMETER_DEPTH = 65.535
_MAX_CENTIMETER_DEPTH = 655.35
# The largest ratio between the farthest and the nearest surface of a view.
_MAX_DEPTH_RATIO = 200
# The ratio to all other depths from which a value counts as isolated.
_MIN_GAP_RATIO = 2


def _clear_saturated_values(values: np.ndarray) -> np.ndarray:
    """Return float32 values with 0 for the markers that need no unit."""
    with np.errstate(over='ignore'):
        depth = values.astype(np.float32)
    depth[~((depth > 0) & (depth < _MAX_STORED_VALUE))] = 0
    for marker in _SATURATED_VALUES:
        depth[depth == marker] = 0
    if values.dtype == np.int16:
        depth[values == np.iinfo(np.int16).max] = 0
    return depth


def _is_far_plane(depth: np.ndarray, instance: np.ndarray | None) -> bool:
    """Decide whether the largest value of ``depth`` marks the background."""
    maximum = float(depth.max())
    if maximum < _MIN_BACKGROUND_DEPTH:
        return False
    is_maximum = depth == maximum
    next_depth = depth.max(where=~is_maximum, initial=0)
    is_isolated = 0 < next_depth <= maximum / _MIN_GAP_RATIO
    is_repeated = is_maximum.sum() > 1
    # A mask without any instance says nothing about the background.
    is_empty = (
        instance is not None
        and instance.shape == depth.shape
        and not instance[is_maximum].any()
        and (instance.any() or not next_depth)
    )
    if maximum <= _MAX_MILLIMETER_DEPTH:
        return bool(is_isolated and is_repeated and is_empty)
    is_round = np.isclose(maximum, float(f'{maximum:.0e}'), 1e-6)
    # A constant view may be a frontal wall whose unit is wrong.
    is_clipped = is_empty or (is_round and next_depth > 0)
    return bool(is_isolated or (is_repeated and is_clipped))


def convert_to_meters(
    values: np.ndarray,
    unit: float = 1.0,
    instance: np.ndarray | None = None,
    max_depth: float | None = None,
) -> np.ndarray:
    """Convert stored depth to meters, with 0 wherever there is no surface.

    Values that are not positive and finite, or that saturate their data
    type, are always invalid, and so is an isolated minimum below 1 cm.
    Without ``max_depth``, the following are invalid too:

    - Values beyond both 655 m and 200 times the view's nearest depth.
    - A maximum beyond 65.535 m that is at least twice every other depth, or
      is repeated and is either a round number or outside every instance.
    - A repeated maximum of 8 m or more that is at least twice every other
      depth and outside every instance.

    Args:
        values: H x W stored depth or ray length, of any numeric type.
        unit: Meters for each unit of ``values``.
        instance: H x W instance ids with 0 for no instance, if known.
        max_depth: The distance in meters from which values are invalid.

    Returns:
        An H x W float32 array.
    """
    depth = _clear_saturated_values(values) * np.float32(unit)
    minimum = depth.min(where=depth > 0, initial=np.inf)
    if minimum < _MIN_DEPTH:
        next_depth = depth.min(where=depth > minimum, initial=np.inf)
        if 10 * minimum < next_depth < np.inf:
            depth[depth == minimum], minimum = 0, next_depth
    if max_depth is not None:
        # The margin covers the rounding of the multiplication by `unit`.
        depth[depth >= max_depth * (1 - 1e-6)] = 0
        return depth
    depth[depth > max(_MAX_CENTIMETER_DEPTH, _MAX_DEPTH_RATIO * minimum)] = 0
    if _is_far_plane(depth, instance):
        depth[depth == depth.max()] = 0
    return depth


def find_suspected_marker(distance: np.ndarray) -> float | None:
    """Find a far value that is either a marker or an exactly frontal surface.

    Args:
        distance: H x W depth or ray length in meters, with 0 where invalid.

    Returns:
        The maximum, if it is at least 8 m, is at least twice every other
        value, and is repeated or beyond 65 m. Otherwise ``None``.
    """
    maximum = float(distance.max())
    # The tolerance covers the quantization of a store.
    is_maximum = distance >= maximum * (1 - 1e-3)
    next_distance = distance.max(where=~is_maximum, initial=0)
    is_suspect = (
        maximum >= _MIN_BACKGROUND_DEPTH
        and 0 < next_distance <= maximum / _MIN_GAP_RATIO
        and (is_maximum.sum() >= 16 or maximum > 65)
    )
    return maximum if is_suspect else None
