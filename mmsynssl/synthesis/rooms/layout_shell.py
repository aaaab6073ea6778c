"""The shell of a room that is imported from a layout file."""

import math

import numpy as np
import shapely
from scipy import ndimage

from mmsynssl.synthesis.assets.image_planes import make_image_quad
from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import make_box
from mmsynssl.synthesis.assets.shape import Shape
from mmsynssl.synthesis.assets.style import WHITE
from mmsynssl.synthesis.importers.layouts import Layout
from mmsynssl.synthesis.importers.mesh_processing import compute_ray_distances
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.openings import (
    create_window_light,
    sample_outdoor_material,
)
from mmsynssl.synthesis.rooms.room import OccupiedVolume, Room
from mmsynssl.synthesis.rooms.room_types import RoomSpec
from mmsynssl.synthesis.rooms.shell import sample_surface_material

# Roles that are not themselves the name of a semantic class.
_SEMANTIC_BY_ROLE = {'curtains': 'window', 'door': 'wall'}
# Distance in meters to keep empty around the objects of a layout.
_MARGIN_BY_ROLE = {
    'door': 0.6,
    'furniture': 0.1,
    'picture': 0.1,
    'curtains': 0.1,
}
# Spacing in meters of the rays that detect holes in the walls.
_RAY_SPACING = 0.15
_MAX_WINDOW_LIGHTS = 4


def _add_backdrop(
    room: Room, shapes: list[Shape], outdoor_material: MaterialBinding
) -> None:
    """Enclose ``shapes`` in a box, so that no ray leaves the scene."""
    points = np.concatenate([shape.vertices for shape in shapes])
    low = points.min(0) - 0.2
    high = points.max(0) + 0.2
    width, height, depth = (high - low).tolist()
    model = Model('window', 'window')
    side_sizes = [(width, depth), (depth, width)] * 2
    for index, (side_width, side_depth) in enumerate(side_sizes):
        quad = make_image_quad(side_width, height).translate(z=-side_depth / 2)
        model.add_shapes(outdoor_material, quad.rotate_y(index * math.pi / 2))
    model.add_shapes(
        WHITE,
        make_box(width, 0.01, depth).repeat_linear(1, (0, height - 0.01)),
    )
    x, _, z = ((low + high) / 2).tolist()
    room.add_static_model(model, Pose(x, float(low[1]), z))


def _add_window_lights(room: Room, shapes: list[Shape]) -> None:
    """Add a light and a clearance volume at each hole in the walls."""
    holes = []
    ys = np.arange(_RAY_SPACING / 2, room.plan.height, _RAY_SPACING)
    for wall in room.walls:
        xs = np.arange(
            (_RAY_SPACING - wall.length) / 2, wall.length / 2, _RAY_SPACING
        )
        if len(xs) < 3:
            continue
        local_points = np.stack(np.broadcast_arrays(xs, ys[:, None], 0.02), -1)
        origins = local_points @ wall.pose.rotation.T + wall.pose.position
        is_hole = np.isinf(
            compute_ray_distances(shapes, origins, -wall.pose.rotation[:, 2])
        )
        # Dilation merges panes that are separated only by glazing bars.
        labels, _ = ndimage.label(ndimage.binary_dilation(is_hole))
        for rows, columns in ndimage.find_objects(labels * is_hole):
            width = len(xs[columns]) * _RAY_SPACING
            height = len(ys[rows]) * _RAY_SPACING
            pose = wall.pose.compose(xs[columns].mean(), ys[rows].mean(), 0.01)
            holes.append((width * height, width, height, pose))
    for _, width, height, pose in sorted(holes, reverse=True):
        if (
            min(width, height) > 2 * _RAY_SPACING
            and len(room.window_lights) < _MAX_WINDOW_LIGHTS
        ):
            room.window_lights.append(create_window_light(pose, width, height))
        footprint = pose.transform_rectangle(-width / 2, width / 2, -0.01, 0.4)
        room.volumes.append(
            OccupiedVolume(footprint, pose.y - height / 2, pose.y + height / 2)
        )


def _fit_uv_to_bounds(shape: Shape) -> Shape:
    """Map a texture once onto a flat, vertical shape."""
    low = shape.vertices.min(0)
    extent = np.ptp(shape.vertices, axis=0)
    normalized = (shape.vertices - low) / np.maximum(extent, 1e-6)
    u_axis = 0 if extent[0] > extent[2] else 2
    return shape.replace_uv(
        np.stack([normalized[:, u_axis], 1 - normalized[:, 1]], 1)
    )


def add_layout_shell(
    room: Room, layout: Layout, spec: RoomSpec, is_daytime: bool
) -> None:
    """Add the meshes of a layout, with materials chosen by their role.

    Args:
        room: An empty room with the floor plan of ``layout``, which is
            modified in place.
        layout: The imported layout.
        spec: Parameters of the room type.
        is_daytime: Whether it is bright outside.
    """
    style = room.style
    materials = {
        'ceiling': style.sample_textured('plaster', 2),
        'curtains': style.sample_fabric(),
        'door': style.sample_board(),
        'floor': sample_surface_material(
            style, style.sample_weighted(spec.floor_textures)
        ),
        'furniture': style.sample_board(),
        'wall': sample_surface_material(
            style, style.sample_weighted(spec.wall_textures)
        ),
        'window': style.sample_paint(),
    }
    for role, shape in layout.components:
        model = Model(role, _SEMANTIC_BY_ROLE.get(role, role))
        if role == 'picture':
            model.add_shapes(
                style.sample_textured('picture'), _fit_uv_to_bounds(shape)
            )
        else:
            model.add_shapes(materials[role], shape)
        room.add_static_model(model, Pose())
        if role in _MARGIN_BY_ROLE:
            (_, bottom, _), (_, top, _) = model.bounds
            footprint = shapely.multipoints(shape.vertices[:, ::2]).convex_hull
            room.volumes.append(
                OccupiedVolume(
                    footprint.buffer(_MARGIN_BY_ROLE[role]), bottom, top
                )
            )
    shapes = [shape for _, shape in layout.components]
    _add_backdrop(room, shapes, sample_outdoor_material(style, is_daytime))
    _add_window_lights(room, shapes)
