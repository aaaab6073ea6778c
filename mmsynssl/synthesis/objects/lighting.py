"""Randomized lighting of a workspace."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import shapely

from mmsynssl.geometry import look_at
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.objects.cameras import is_inside_room, sample_direction
from mmsynssl.synthesis.scene import AreaLight, Scene

# The time to shade a pixel grows with the number of lights.
_MAX_ROOM_LIGHTS = 2
# The irradiance, divided by pi, that the lights of a typical room give.
_ROOM_IRRADIANCE = 0.5


def _compute_power(light: AreaLight) -> float:
    area = np.linalg.norm(np.cross(light.edge_u, light.edge_v))
    return float(area * sum(light.radiance))


def _scale_light(style: Style, light: AreaLight, gain: float) -> AreaLight:
    """Multiply the radiance of ``light`` by ``gain`` and by a random tint."""
    warmth, green = style.rng.normal(0, (0.18, 0.05))
    tint = np.exp([warmth, green, -warmth])
    red, green, blue = (gain * tint * light.radiance).tolist()
    return replace(light, radiance=(red, green, blue))


def _sample_key_lights(
    style: Style, scene: Scene, center: np.ndarray
) -> Iterator[AreaLight]:
    """Yield lamps of any size and direction that point at ``center``."""
    floor = shapely.Polygon(scene.outline)
    for _ in range(12):
        distance = style.sample_uniform(0.9, 2.2)
        direction = sample_direction(style.rng, style.sample_uniform(15, 85))
        position = center + distance * direction
        side = 0.06 * 12 ** style.sample_uniform(0, 1)
        if is_inside_room(floor, scene.height, position, 0.7 * side):
            right, down, _ = look_at(position, center)[:3, :3].T
            light = AreaLight(position, side * right, side * down, (1, 1, 1))
            irradiance = _ROOM_IRRADIANCE * 3 ** style.sample_uniform(-1, 1)
            gain = irradiance * math.pi * (distance / side) ** 2
            yield _scale_light(style, light, gain)


def sample_lights(
    style: Style, scene: Scene, center: np.ndarray
) -> tuple[AreaLight, ...]:
    """Vary the lights of a room, and add up to two that light a workspace.

    Args:
        style: Source of random numbers.
        scene: The room with its own lights.
        center: World position of the workspace, of shape (3,).

    Returns:
        The lights that replace those of ``scene``.
    """
    kept = sorted(scene.lights, key=_compute_power)[-_MAX_ROOM_LIGHTS:]
    gain = sum(map(_compute_power, scene.lights))
    gain /= sum(map(_compute_power, kept))
    lights = [
        _scale_light(style, light, gain * 2 ** style.sample_uniform(-1.5, 0.5))
        for light in kept
    ]
    count = style.sample_choice(0, 1, 1, 2)
    return *lights, *islice(_sample_key_lights(style, scene, center), count)


def sample_light_gains(rng: np.random.Generator, count: int) -> np.ndarray:
    """Sample ``count`` x 3 factors that vary the lights between views."""
    brightness = rng.normal(0, 0.7, (count, 1))
    return np.exp(brightness + rng.normal(0, 0.08, (count, 3)))
