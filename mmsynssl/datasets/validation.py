"""Checks of a source of synthetic views, for ``check`` and ``pack``."""

import numpy as np

from mmsynssl.datasets.sources import ViewSource
from mmsynssl.datasets.sources.depth_markers import find_suspected_marker
from mmsynssl.geometry import View, crop_view, ray_length_to_z, resize_view
from mmsynssl.geometry.conventions import Diagnosis, diagnose_conventions
from mmsynssl.utils import UserError, track_progress

_SAMPLE_COUNT = 16
# Larger views are reduced, so that the diagnosis stays fast.
_MAX_SAMPLE_SIZE = 1280


def _describe_depth_marker(view: View) -> str | None:
    """Describe a suspected background marker in the depth of ``view``."""
    marker = find_suspected_marker(view.depth)
    if marker is None and view.depth.any():
        # A marker in ray lengths is no longer constant after conversion to z.
        cosines = ray_length_to_z(np.ones_like(view.depth), view.intrinsics)
        marker = find_suspected_marker(view.depth / cosines)
    if marker is None:
        return None
    return (
        f'The largest depth of some views is {marker:.5g} m '
        f'({marker * 1000:.0f} mm), at least twice any other depth in them. '
        'If it marks missing depth or the background, set "max_depth" in '
        'camera.json to at most this many meters, and pack again.'
    )


def _read_sample_views(source: ViewSource) -> list[View]:
    """Read a few views that are evenly spaced over the source."""
    stops = np.cumsum(source.counts)
    views = []
    indices = np.linspace(0, stops[-1] - 1, _SAMPLE_COUNT, dtype=int)
    for index in np.unique(indices):
        scene = int(np.searchsorted(stops, index, side='right'))
        view = source.read(scene, index - stops[scene] + source.counts[scene])
        # An odd factor keeps the pixel centers, and so the depth, exact.
        factor = max(view.size) // _MAX_SAMPLE_SIZE * 2 + 1
        width, height = (length // factor for length in view.size)
        view = crop_view(view, 0, 0, (width * factor, height * factor))
        views.append(resize_view(view, (width, height)))
    return views


def diagnose_source(source: ViewSource) -> tuple[Diagnosis, list[str]]:
    """Test the conventions and depth extremes of 16 views of a source.

    Args:
        source: The source.

    Returns:
        The diagnosis of the conventions, and a message for each problem,
        including those of the diagnosis.
    """
    views = _read_sample_views(source)
    diagnosis = diagnose_conventions(views)
    markers = filter(None, map(_describe_depth_marker, views))
    return diagnosis, [*dict.fromkeys(markers), *diagnosis.errors]


def find_invalid_views(source: ViewSource, every_view: bool) -> list[str]:
    """Find the views that are unreadable or have a suspected depth marker.

    Args:
        source: The source.
        every_view: Whether to read every view, or the last of each scene.

    Returns:
        A message for each distinct problem.
    """
    problems: dict[str, str] = {}
    progress = track_progress(source.counts, 'Reading', 'scene')
    for scene, view_count in enumerate(progress):
        for index in range(0 if every_view else view_count - 1, view_count):
            try:
                view = source.read(scene, index, ('depth', 'instance'))
            except UserError as error:
                problems[str(error)] = str(error)
                continue
            if message := _describe_depth_marker(view):
                example = f' See view {index} of {source.names[scene]}.'
                problems.setdefault(message, message + example)
    return list(problems.values())
