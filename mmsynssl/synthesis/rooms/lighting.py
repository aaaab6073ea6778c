"""Lighting of a room by one to five lamps and by its windows."""

from dataclasses import replace

import numpy as np
import shapely

from mmsynssl.synthesis.assets.lamps import build_ceiling_lamp
from mmsynssl.synthesis.assets.model import LightEmitter, MaterialBinding
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.room import PlacedObject, Room
from mmsynssl.synthesis.scene import AreaLight

_MAX_LIT_LAMPS = 5
# Sum over all lights of radiance times area, per square meter of floor,
# ceiling and wall. It gives a typical wall a radiance of about 0.3.
_POWER_PER_AREA = 0.45
_WARM_TINT = np.array([1.18, 0.97, 0.72])
_COOL_TINT = np.array([0.92, 1.0, 1.12])


def _place_ceiling_lamps(room: Room) -> list[PlacedObject]:
    """Place identical lamps, each far from the walls and from the others."""
    style = room.style
    plan = room.plan
    drop = min(style.sample_uniform(0.45, 0.8), plan.height - 1.95)
    model = build_ceiling_lamp(style, drop if style.sample_bool(0.35) else 0)
    left, back, right, front = plan.floor.bounds
    candidates = style.rng.uniform((left, back), (right, front), (80, 2))
    candidates = candidates[shapely.contains_xy(plan.floor, candidates)]
    interior_point = shapely.get_coordinates(plan.floor.point_on_surface())
    candidates = np.concatenate([candidates, interior_point])
    free_radii = shapely.distance(
        plan.floor.boundary, shapely.points(candidates)
    )
    lamps: list[PlacedObject] = []
    max_lamp_count = min(4, 1 + int(plan.floor.area / 9))
    for _ in range(style.sample_integer(1, max_lamp_count)):
        best = candidates[free_radii.argmax()]
        pose = Pose(best[0], plan.height, best[1], room.walls[0].pose.yaw)
        # The first lamp skips the collision check, so every room has a light.
        if not lamps:
            lamps.append(room.add_object(PlacedObject(model, pose)))
        elif lamp := room.try_place(model, pose):
            lamps.append(lamp)
        free_radii = np.minimum(
            free_radii, np.linalg.norm(candidates - best, axis=1) / 2
        )
    return lamps


def _activate_lamp(
    lamp: PlacedObject, emitter: LightEmitter, power: np.ndarray
) -> AreaLight:
    """Make the shade of ``lamp`` emissive, and return its area light."""
    emission = 2.0 if emitter.points_up else 8.0
    material = replace(emitter.shade_material.material, emission=emission)
    lit_binding = MaterialBinding(material, emitter.shade_material.tile_size)
    submeshes = {
        lit_binding if binding is emitter.shade_material else binding: shapes
        for binding, shapes in lamp.model.submeshes.items()
    }
    lamp.model = replace(lamp.model, submeshes=submeshes)
    x_axis, _, z_axis = lamp.pose.rotation.T
    red, green, blue = (power / (emitter.width * emitter.depth)).tolist()
    return AreaLight(
        lamp.pose.compose(y=emitter.y).position,
        x_axis * emitter.width,
        z_axis * (-emitter.depth if emitter.points_up else emitter.depth),
        (red, green, blue),
    )


def add_lighting(room: Room, is_daytime: bool) -> tuple[AreaLight, ...]:
    """Add ceiling lamps and distribute the light power over all sources.

    Args:
        room: A furnished room, which is modified in place.
        is_daytime: Whether the windows emit light.

    Returns:
        The window lights followed by the lights of the active lamps.
    """
    style = room.style
    plan = room.plan
    shell_area = 2 * plan.floor.area + plan.floor.length * plan.height
    total_power = _POWER_PER_AREA * shell_area
    lights = []
    if is_daytime and room.window_lights:
        fraction = style.sample_uniform(0.35, 0.9)
        window_area = sum(
            np.linalg.norm(np.cross(light.edge_u, light.edge_v))
            for light in room.window_lights
        )
        warmth = style.sample_uniform(0, 0.5)
        tint = _COOL_TINT + warmth * (_WARM_TINT - _COOL_TINT)
        radiance = tint * fraction * total_power / window_area
        red, green, blue = radiance.tolist()
        lights = [
            replace(light, radiance=(red, green, blue))
            for light in room.window_lights
        ]
        total_power *= 1 - fraction

    standing_lamps = [
        placed
        for placed in room.objects
        if placed.model.emitter
        and style.sample_bool(0.3 if is_daytime else 0.9)
    ]
    lamps = (_place_ceiling_lamps(room) + standing_lamps)[:_MAX_LIT_LAMPS]
    weights = np.array(
        [0.4 if lamp in standing_lamps else 1 for lamp in lamps]
    )
    coolness = style.sample_uniform(0, 0.9)
    tint = _WARM_TINT + coolness * (_COOL_TINT - _WARM_TINT)
    for lamp, fraction in zip(lamps, weights / weights.sum()):
        if emitter := lamp.model.emitter:
            lights.append(
                _activate_lamp(lamp, emitter, tint * fraction * total_power)
            )
    return tuple(lights)
