"""Placement of small objects on furniture and floors by simulation."""

import math
from dataclasses import dataclass

from mmsynssl.synthesis.assets.model import Model, SupportSurface
from mmsynssl.synthesis.assets.props import build_book_row
from mmsynssl.synthesis.assets.shape import build_rotation_matrix
from mmsynssl.synthesis.physics import RigidBody, StaticSupport, simulate_drop
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.room import OccupiedVolume, PlacedObject, Room
from mmsynssl.synthesis.rooms.room_types import (
    CLUTTER_BY_HOST,
    TUMBLING_CATEGORIES,
    RoomSpec,
)

_MAX_SURFACE_OBJECTS = 80
_MAX_FLOOR_OBJECTS = 12
_BOOKSHELF_CATEGORIES = ('bookcase', 'wall_shelf')
# Maximum gap or penetration, in meters, between an object and its support.
_REST_TOLERANCE = 0.006


@dataclass(eq=False)
class _DropTarget:
    """A support surface of ``host``, or the floor if both are None."""

    pose: Pose
    surface: SupportSurface | None = None
    host: PlacedObject | None = None


def _place_book_row(
    room: Room, target: _DropTarget, surface: SupportSurface
) -> float:
    """Place books at one end of a shelf, and return the filled fraction."""
    style = room.style
    fraction = style.sample_choice(0.35, 0.5, 0.7, 1, 1)
    row = build_book_row(
        style, fraction * surface.width, min(0.31, surface.clearance)
    )
    x = style.sample_choice(-1, 1) * (surface.width - row.size[0]) / 2
    pose = target.pose.compose(x, 0, max(0, surface.depth / 2 - 0.11))
    return fraction if room.try_place(row, pose, ignored=target.host) else 0


def _collect_targets(room: Room, add_books: bool) -> dict[_DropTarget, float]:
    """Return all support surfaces, weighted by their free size.

    If ``add_books`` is true, rows of books are first placed on bookshelves.
    """
    weights = {}
    for host in list(room.objects):
        for surface in host.model.support_surfaces:
            target = _DropTarget(
                host.pose.compose(surface.x, surface.y, surface.z),
                surface,
                host,
            )
            weight = surface.width * math.sqrt(surface.depth)
            if host.model.name in CLUTTER_BY_HOST or target.pose.y > 1.8:
                weight /= 2.5
            fits_books = surface.clearance > 0.2 and surface.depth > 0.19
            is_bookshelf = (
                host.model.name in _BOOKSHELF_CATEGORIES and fits_books
            )
            if is_bookshelf and add_books and room.style.sample_bool(0.65):
                weight *= 1 - _place_book_row(room, target, surface)
            if weight > 0:
                weights[target] = weight
    return weights


def _get_body_volume(
    model: Model, body: RigidBody, target: _DropTarget
) -> OccupiedVolume | None:
    """Return the bounding volume of ``body``, or None if off ``target``."""
    offsets = body.get_world_points() - target.pose.position
    local_points = offsets @ target.pose.rotation
    left, bottom, back = local_points.min(0).tolist()
    right, top, front = local_points.max(0).tolist()
    surface = target.surface
    y = target.pose.y
    if bottom < -_REST_TOLERANCE or (
        surface
        and (
            top > surface.clearance
            or max(-left, right) > surface.width / 2 + 0.01
            or max(-back, front) > surface.depth / 2 + 0.01
        )
    ):
        return None
    footprint = target.pose.transform_rectangle(left, right, back, front)
    return OccupiedVolume(
        footprint,
        y + max(bottom, 0),
        y + top,
        PlacedObject(model, target.pose),
    )


def _sample_initial_body(
    room: Room, model: Model, target: _DropTarget
) -> RigidBody | None:
    """Sample a free pose above ``target``, and occupy its volume."""
    style = room.style
    surface = target.surface
    points = model.get_vertices()
    for _ in range(5):
        # Most objects on furniture have about the yaw of the furniture.
        max_yaw = (
            style.sample_choice(0.3, 0.3, math.pi) if surface else math.pi
        )
        yaw = style.sample_uniform(-max_yaw, max_yaw)
        rotation = build_rotation_matrix(1, yaw)
        drop_height = 0.001
        if model.name in TUMBLING_CATEGORIES and style.sample_bool(0.6):
            tilt = style.sample_uniform(-1.5, 1.5)
            rotation = rotation @ build_rotation_matrix(0, tilt)
            drop_height = 0.04
        rotated = points @ rotation.T
        low = rotated.min(0)
        high = rotated.max(0)
        offset = -(low + high) / 2
        offset[1] = drop_height - low[1]
        if surface:
            horizontal_extent = (high - low) * (1, 0, 1)
            slack = (surface.width, 0, surface.depth) - horizontal_extent
            offset += slack * (style.rng.random(3) - 0.5)
        else:
            target.pose = room.sample_pose()
        target_rotation = target.pose.rotation
        body = RigidBody(
            points,
            target_rotation @ rotation,
            target.pose.position + target_rotation @ offset,
        )
        volume = _get_body_volume(model, body, target)
        if (
            volume
            and room.is_free(volume, target.host)
            and room.reserve_triangles(model)
        ):
            room.volumes.append(volume)
            return body
    return None


def _is_resting(
    room: Room, model: Model, body: RigidBody, target: _DropTarget
) -> bool:
    """Check that ``body`` lies on ``target`` and has no collision."""
    volume = _get_body_volume(model, body, target)
    return bool(
        volume
        and volume.bottom < target.pose.y + _REST_TOLERANCE
        and room.is_free(volume, target.host)
    )


def add_clutter(room: Room, spec: RoomSpec) -> None:
    """Drop small objects, and add those that come to rest on their target.

    Args:
        room: A furnished room, which is modified in place.
        spec: Parameters of the room type.
    """
    style = room.style
    target_weights = _collect_targets(
        room, 'book_pile' in spec.surface_clutter
    )
    static_volume_count = len(room.volumes)
    count = min(
        _MAX_SURFACE_OBJECTS,
        int(sum(target_weights.values()) * style.sample_uniform(8, 15)),
    )
    targets = [style.sample_weighted(target_weights) for _ in range(count)]
    floor_count = int(room.plan.floor.area * style.sample_uniform(0.1, 0.6))
    targets += [
        _DropTarget(Pose())
        for _ in range(min(_MAX_FLOOR_OBJECTS, floor_count))
    ]

    dropped: list[tuple[Model, RigidBody, _DropTarget]] = []
    unplaced: dict[int, Model] = {}
    for target in targets:
        weights = spec.floor_clutter
        if target.host:
            weights = CLUTTER_BY_HOST.get(
                target.host.model.name, spec.surface_clutter
            )
        # A model that did not fit is retried once, on the next target that
        # has the same category weights.
        retried = unplaced.pop(id(weights), None)
        model = (
            retried
            or room.sample_uncategorized_model('shelf')
            or room.sample_model(style.sample_weighted(weights))
        )
        if body := _sample_initial_body(room, model, target):
            dropped.append((model, body, target))
        elif not retried:
            unplaced[id(weights)] = model

    supports = [
        StaticSupport(
            target.surface.width,
            target.surface.depth,
            target.pose.rotation,
            target.pose.position,
        )
        for target in dict.fromkeys(target for _, _, target in dropped)
        if target.surface
    ]
    final_bodies = simulate_drop([body for _, body, _ in dropped], supports)
    # The volumes of the initial poses are out of date after the simulation.
    del room.volumes[static_volume_count:]
    for (model, _, target), body in zip(dropped, final_bodies):
        if body and _is_resting(room, model, body, target):
            room.instances.append(
                model.create_instance(body.rotation, body.position)
            )
