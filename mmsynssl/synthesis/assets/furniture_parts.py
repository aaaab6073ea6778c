"""Components that furniture shares: legs, frames, doors and handles.

Lengths are in meters.
"""

import math

import numpy as np

from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import (
    extrude_polygon,
    make_box,
    make_cylinder,
    make_ellipsoid,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import Shape, merge_shapes
from mmsynssl.synthesis.assets.style import Style


def make_spindle(
    style: Style, radius: float, height: float, segments: int
) -> Shape:
    """Create a wood-turned spindle with a random profile.

    Args:
        style: Source of random numbers.
        radius: Maximum radius.
        height: Size along y.
        segments: Number of angular subdivisions.

    Returns:
        A spindle that stands on the origin and is closed at the top.
    """
    radii = radius * style.rng.uniform(0.55, 1, 7)
    radii[1::2] *= 0.65
    levels = np.linspace(0, height, 7)
    levels[1:-1] += style.rng.uniform(-0.06, 0.06, 5) * height
    return revolve_profile([*zip(radii, levels), (0, height)], segments)


def make_legs(
    style: Style, width: float, height: float, depth: float, thickness: float
) -> Shape:
    """Create four square, wood-turned, splayed or bowed legs.

    Args:
        style: Source of random numbers.
        width: Size along x of the rectangle that the legs support.
        height: Height of the legs.
        depth: Size along z of the rectangle that the legs support.
        thickness: Nominal thickness of a leg.

    Returns:
        Legs that stand on y = 0, symmetric about the origin.
    """
    variants = ('square', 'square', 'turned', 'splayed', 'bowed')
    variant = style.sample_choice(
        *(variants if height > 0.3 else variants[1:4])
    )
    if variant == 'square':
        leg = make_box(thickness, height, thickness)
    elif variant == 'turned':
        leg = make_spindle(style, 0.8 * thickness, height, 6)
    elif variant == 'splayed':
        inset = -min(0.1 * height, 0.05)
        ends = [(0, 0, 0), (inset, height, inset)]
        leg = make_tube(ends, (0.28 * thickness, 0.55 * thickness))
    else:
        bow = thickness * np.array([0.2, -0.5, -0.2, 0.3, 0])
        path = np.stack([bow, np.linspace(0, height, 5), bow], 1)
        leg = make_tube(path, thickness * np.array([0.35, 0.3, 0.4, 0.6, 0.6]))
    return leg.translate(
        (width - thickness) / 2, 0, (depth - thickness) / 2
    ).add_mirror_xz()


def make_frame(
    width: float, height: float, bar_width: float, depth: float
) -> Shape:
    """Create a vertical rectangular frame of four bars.

    Args:
        width: Outer size along x.
        height: Outer size along y.
        bar_width: Width of a bar in the xy plane.
        depth: Size along z.

    Returns:
        A frame whose bottom back edge is centered on the origin.
    """
    stiles = (
        make_box(bar_width, height, depth)
        .translate((width - bar_width) / 2)
        .add_mirror_x()
    )
    rails = make_box(width - 2 * bar_width, bar_width, depth).repeat_linear(
        1, (0, height - bar_width)
    )
    return merge_shapes([stiles, rails]).translate(z=depth / 2)


def make_arch(width: float, height: float, radius: float) -> Shape:
    """Create a tube that is bent into an inverted U in the xy plane.

    Args:
        width: Distance between the two ends.
        height: Size along y.
        radius: Radius of the tube.

    Returns:
        A tube whose ends lie on y = 0, symmetric about the origin.
    """
    corner_size = min(0.3 * width, 0.8 * height)
    x, y = width / 2, height
    half_path = [
        (x, 0, 0),
        (x, y - corner_size, 0),
        (x, y, 0),
        (x - corner_size, y, 0),
    ]
    path = [*half_path, *[(-x, y, z) for x, y, z in half_path[::-1]]]
    return make_tube(smooth_polyline(path), radius, 5)


def make_oval_slab(
    width: float, depth: float, height: float, exponent: float
) -> Shape:
    """Create a horizontal slab with a superelliptic outline.

    Args:
        width: Size along x.
        depth: Size along z.
        height: Size along y.
        exponent: 2 gives an ellipse; larger values approach a rectangle.

    Returns:
        A slab whose bottom face is centered on the origin.
    """
    angles = np.linspace(0, math.tau, 28, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    power_sums = (np.abs(circle) ** exponent).sum(1, keepdims=True)
    radii = power_sums ** (-1 / exponent)
    return extrude_polygon(circle * radii * (width / 2, depth / 2), height)


def make_faucet(style: Style, height: float) -> Shape:
    """Create a faucet with two knobs.

    Args:
        style: Source of random numbers.
        height: Nominal height of the spout.

    Returns:
        A faucet that stands on the origin and arches toward +z.
    """
    spout_length = style.sample_uniform(0.12, 0.18)
    path = [(0, 0, 0), (0, height, 0), (0, height, spout_length)]
    spout = make_tube(
        smooth_polyline([*path, (0, 0.6 * height, spout_length)], 2), 0.012
    )
    knobs = revolve_profile(
        [(0.015, 0), (0.025, 0.05), (0, 0.055)], 6
    ).translate(0.09)
    return merge_shapes([spout, knobs.add_mirror_x()])


def make_knobs(count: int, max_offset: float) -> Shape:
    """Create an evenly spaced row of control knobs that face +z.

    Args:
        count: Number of knobs.
        max_offset: The x coordinate of the outermost knob, in meters.

    Returns:
        A row along x that is centered on the origin.
    """
    knob = make_cylinder(0.02, 0.025, 6).rotate_y_to_z()
    return knob.repeat_linear(0, np.linspace(-max_offset, max_offset, count))


class CabinetFronts:
    """Builder of cabinet doors and drawers that share one design.

    Args:
        style: Sampler of the handle and panel design.
        material: Material of the doors and drawers.
    """

    def __init__(self, style: Style, material: MaterialBinding) -> None:
        self.material = material
        self.handle_material = style.sample_metal()
        self.is_paneled = style.sample_bool(0.45)
        half_length = style.sample_uniform(0.05, 0.09)
        bar = [
            (-half_length, 0, 0),
            (-half_length, 0, 0.03),
            (half_length, 0, 0.03),
        ]
        self.handle = (
            make_tube([*bar, (half_length, 0, 0)], 0.009, 4)
            if style.sample_bool(0.6)
            else make_ellipsoid(0.018, 0.018, 0.018, 5).translate(z=0.014)
        )

    def _make_panel(self, width: float, height: float) -> Shape:
        width = width - 0.012
        height = height - 0.012
        slab = make_box(width, height, 0.016).translate(z=0.008)
        if self.is_paneled and min(width, height) > 0.25:
            frame = make_frame(width, height, 0.06, 0.012)
            slab = merge_shapes([slab, frame.translate(z=0.016)])
        return slab.translate(y=0.006)

    def add_drawers(
        self,
        model: Model,
        origin: tuple[float, float, float],
        width: float,
        height: float,
        count: int,
    ) -> None:
        """Add a vertical stack of drawer fronts that face +z.

        Args:
            model: The model to modify.
            origin: Center of the bottom edge of the stack.
            width: Width of the stack.
            height: Height of the stack.
            count: Number of drawers.
        """
        drawer_height = height / count
        levels = np.arange(count) * drawer_height
        panels = self._make_panel(width, drawer_height).repeat_linear(
            1, levels
        )
        handles = self.handle.translate(
            0, 0.6 * drawer_height, 0.016
        ).repeat_linear(1, levels)
        model.add_shapes(self.material, panels.translate(*origin))
        model.add_shapes(self.handle_material, handles.translate(*origin))

    def add_doors(
        self,
        model: Model,
        origin: tuple[float, float, float],
        width: float,
        height: float,
        handle_fraction: float,
    ) -> None:
        """Add one door that faces +z, or two if ``width`` exceeds 0.62.

        Args:
            model: The model to modify.
            origin: Center of the bottom edge of the doors.
            width: Total width of the doors.
            height: Height of the doors.
            handle_fraction: Height of the handles as a fraction of ``height``.
        """
        handle = self.handle.rotate_z(math.pi / 2).translate(
            0, handle_fraction * height, 0.022
        )
        if width > 0.62:
            panels = (
                self._make_panel(width / 2, height)
                .translate(width / 4)
                .add_mirror_x()
            )
            handles = handle.translate(0.04).add_mirror_x()
        else:
            panels = self._make_panel(width, height)
            handles = handle.translate(width / 2 - 0.04)
        model.add_shapes(self.material, panels.translate(*origin))
        model.add_shapes(self.handle_material, handles.translate(*origin))
