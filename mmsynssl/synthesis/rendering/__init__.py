"""Rendering of a scene to images and label maps.

Embree traces batches of rays, and numba kernels do the shading. Lighting is
baked on a surface when a view first shows it, so later views trace little
more than their camera rays.
"""

from mmsynssl.synthesis.rendering.camera import apply_camera_response
from mmsynssl.synthesis.rendering.renderer import Frame, Renderer
from mmsynssl.synthesis.rendering.tracer import Tracer

__all__ = ['Frame', 'Renderer', 'Tracer', 'apply_camera_response']
