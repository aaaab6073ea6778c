"""The tabletop or the area of the floor on which objects are dropped."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mmsynssl.synthesis.assets.catalog import build_model
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.shape import build_rotation_matrix
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.objects.distractors import (
    SHEET_SPACING,
    build_cable,
    build_sheet,
)
from mmsynssl.synthesis.physics import RigidBody, simulate_drop
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.room import OccupiedVolume, Room
from mmsynssl.synthesis.scene import Instance

_TABLE_WEIGHTS = dict(dining_table=5.0, desk=2.0, coffee_table=1.0)
_TABLE_PROBABILITY = 0.75
# Lengths are in meters.
_MIN_SIDE = 0.65
_FLOOR_MARGIN = 0.15
_MAX_DROP_HEIGHT = 0.3
_MAX_SHEET_COUNT = 14
_PILE_PROBABILITY = 0.25
_PLACEMENT_ATTEMPTS = 80
# Two bodies are apart if their extents along one of these do not overlap: x,
# y, z and four more horizontal directions.
_AXES = np.vstack(
    [
        np.eye(3),
        [(3**0.5, 0, 1), (1, 0, 3**0.5), (3**0.5, 0, -1), (1, 0, -(3**0.5))],
    ]
)
_SIMULATED_SECONDS = 1.0
_REST_SPEED = 0.03  # m/s


@dataclass(frozen=True)
class Workspace:
    """A horizontal rectangle in a room, with free space above it.

    Args:
        pose: Frame at its center.
        width: Size along the local x axis, in meters.
        depth: Size along the local z axis, in meters.
        table: The table that it is the top of, or nothing on the floor.
    """

    pose: Pose
    width: float
    depth: float
    table: tuple[Instance, ...] = ()


def _place_table(room: Room, category: str) -> Workspace | None:
    model = build_model(room.style, category)
    surface = max(model.support_surfaces, key=lambda x: x.y)
    if min(surface.width, surface.depth) < _MIN_SIDE:
        return None
    if room.style.sample_bool(0.3):
        placed = room.place_at_wall(model, clearance=0.8)
    else:
        placed = room.place_freestanding(model, 0.5, max_skew=0.5)
    if not placed:
        return None
    # The table keeps its volume, but the room must put no clutter on it.
    room.objects.remove(placed)
    pose = placed.pose
    return Workspace(
        pose.compose(surface.x, surface.y, surface.z),
        surface.width,
        surface.depth,
        (model.create_instance(pose.rotation, pose.position),),
    )


def place_workspace(room: Room, excluded: Collection[str]) -> Workspace | None:
    """Reserve a table or an area of the floor in an unfurnished room.

    Args:
        room: The room, which is modified in place.
        excluded: Built-in categories that the table must not have.

    Returns:
        The workspace, or None if none fits.
    """
    style = room.style
    category = style.sample_weighted(_TABLE_WEIGHTS)
    on_table = (
        style.sample_bool(_TABLE_PROBABILITY) and category not in excluded
    )
    for _ in range(4 if on_table else 40):
        if on_table:
            workspace, margin = _place_table(room, category), -0.02
        else:
            width, depth = style.rng.uniform(1, 1.4, 2).tolist()
            workspace = Workspace(room.sample_pose(), width, depth)
            margin = _FLOOR_MARGIN
        if workspace is None:
            continue
        x, z = workspace.width / 2 + margin, workspace.depth / 2 + margin
        footprint = workspace.pose.transform_rectangle(-x, x, -z, z)
        y = workspace.pose.y
        volume = OccupiedVolume(footprint, y, y + 0.8)
        if on_table or room.is_free(volume):
            room.volumes.append(volume)
            return workspace
    return None


def cover_workspace(
    style: Style, workspace: Workspace
) -> tuple[Workspace, list[Instance]]:
    """Cover a workspace with a mat, printed sheets and cables.

    Args:
        style: Sampler of dimensions and materials.
        workspace: The bare workspace.

    Returns:
        The workspace at the height of the top sheet, and the new instances.
    """
    size = np.array([workspace.width, workspace.depth])
    models = []
    if style.sample_bool(0.55):
        models.append((build_sheet(style, size, is_paper=False), Pose()))
    for _ in range(style.sample_integer(0, _MAX_SHEET_COUNT)):
        sides = style.rng.uniform(0.12, 0.42, 2)
        slack = np.maximum(size - np.linalg.norm(sides), 0) / 2
        x, z = style.rng.uniform(-slack, slack).tolist()
        pose = Pose(x, 0, z, style.sample_uniform(0, math.tau))
        models.append((build_sheet(style, sides, is_paper=True), pose))
    instances, top = [], workspace.pose
    for model, pose in models:
        top = top.compose(y=SHEET_SPACING)
        pose = top.compose(*pose)
        instances.append(model.create_instance(pose.rotation, pose.position))
    for _ in range(style.sample_choice(0, 0, 1, 3)):
        cable = build_cable(style, *size)
        instances.append(cable.create_instance(top.rotation, top.position))
    return replace(workspace, pose=top), instances


@dataclass(frozen=True, eq=False)
class DropItem:
    """An object that is to be dropped on a workspace.

    Args:
        points: N x 3 vertices in meters, of a model that stands on the origin.
        rotation: 3 x 3 initial rotation, before a random yaw. If None, the
            object is upright and is weighted to stay so.
        spread: The fraction of the workspace, around its center, in which the
            search for a free position starts.
    """

    points: np.ndarray
    rotation: np.ndarray | None
    spread: float


def sample_rotation(style: Style) -> np.ndarray:
    """Sample a 3 x 3 rotation matrix uniformly."""
    return Rotation.from_quat(style.rng.normal(size=4)).as_matrix()


def _sample_initial_body(
    style: Style, item: DropItem, limits: np.ndarray, bounds: np.ndarray
) -> RigidBody | None:
    """Sample a pose in the frame of the workspace, beside or above others.

    ``bounds`` has the minimum and maximum of each placed body along ``_AXES``.
    """
    rotation = build_rotation_matrix(1, style.sample_uniform(0, math.tau))
    center_of_mass = None
    if item.rotation is not None:
        rotation = rotation @ item.rotation
        center_of_mass = (item.points.min(0) + item.points.max(0)) / 2
    coordinates = _AXES @ rotation @ item.points.T
    low, high = coordinates.min(1), coordinates.max(1)
    slack = np.maximum(limits - (high - low)[:3] / 2, 0)
    # The search moves outward, which packs the objects densely.
    spreads = np.linspace(item.spread, 1, _PLACEMENT_ATTEMPTS)[:, None]
    positions = style.rng.uniform(-1, 1, (len(spreads), 3)) * spreads * slack
    positions = (positions - (low + high)[:3] / 2) * (1, 0, 1)
    offsets = (positions @ _AXES.T)[:, None]
    overlaps = (offsets + low < bounds[:, 1]) & (offsets + high > bounds[:, 0])
    overlaps[..., 1] = True
    heights = (overlaps.all(2) * bounds[:, 1, 1]).max(1, initial=0)
    can_pile = item.rotation is not None and style.sample_bool(
        _PILE_PROBABILITY
    )
    candidates = np.flatnonzero(heights <= can_pile * _MAX_DROP_HEIGHT)
    if not len(candidates):
        return None
    position = positions[candidates[0]]
    position[1] = heights[candidates[0]] + 0.002 - low[1]
    return RigidBody(item.points, rotation, position, center_of_mass)


def drop_items(
    style: Style, workspace: Workspace, items: Sequence[DropItem]
) -> dict[int, RigidBody]:
    """Drop objects on a workspace, and simulate them until they rest.

    Args:
        style: Source of random numbers.
        workspace: The workspace.
        items: The objects. Earlier ones are more likely to find a place.

    Returns:
        The world poses of the objects that rest on the workspace or on each
        other, by their index in ``items``.
    """
    limits = np.array([workspace.width, 0, workspace.depth]) / 2
    bodies, bounds = {}, np.empty((0, 2, len(_AXES)))
    for index, item in enumerate(items):
        if body := _sample_initial_body(style, item, limits, bounds):
            bodies[index], extents = body, _AXES @ body.get_world_points().T
            bounds = np.vstack([bounds, [[extents.min(1), extents.max(1)]]])

    # The simulated floor is the workspace, without its edges.
    while True:
        results = simulate_drop(
            list(bodies.values()), [], _SIMULATED_SECONDS, _REST_SPEED
        )
        count = len(bodies)
        bodies = {
            index: body
            for index, body in zip(bodies, results)
            if body
            and (abs(body.get_world_points().mean(0)) < limits)[::2].all()
        }
        # A removed body may have supported others, which then fall further.
        if len(bodies) == count:
            break
    rotation, position = workspace.pose.rotation, workspace.pose.position
    return {
        index: replace(
            body,
            rotation=rotation @ body.rotation,
            position=rotation @ body.position + position,
        )
        for index, body in bodies.items()
    }


def scatter_models(
    room: Room, workspace: Workspace, models: Sequence[Model]
) -> None:
    """Stand copies of ``models`` on the free floor around ``workspace``."""
    style = room.style
    for _ in range(style.sample_choice(0, 15, 30, 45)):
        x, z = style.rng.normal(workspace.pose.position[::2], 0.9).tolist()
        pose = Pose(x, 0, z, style.sample_uniform(0, math.tau))
        room.try_place(style.sample_choice(*models), pose)
