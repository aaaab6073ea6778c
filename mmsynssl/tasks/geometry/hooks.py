"""Visualization of predicted depth and normals."""

from mmsynssl.registry import HOOKS
from mmsynssl.tasks.normals import NormalVisualizationHook


@HOOKS.register_module()
class GeometryVisualizationHook(NormalVisualizationHook):
    """Draw the image, and the true and predicted depth and normals, in a row.

    The arguments and the output directory are those of mmseg's
    ``SegVisualizationHook``.
    """

    tasks = 'depth', 'normal'
