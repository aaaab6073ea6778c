"""Model builder for beds, which implements ``catalog.ModelBuilder``."""

import numpy as np

from mmsynssl.synthesis.assets.deformables import (
    make_draped_cloth,
    make_pillow,
)
from mmsynssl.synthesis.assets.furniture_parts import (
    make_arch,
    make_legs,
    make_spindle,
)
from mmsynssl.synthesis.assets.model import Model, SupportSurface
from mmsynssl.synthesis.assets.primitives import (
    extrude_polygon,
    make_box,
    make_rounded_box,
    make_tube,
)
from mmsynssl.synthesis.assets.shape import (
    Shape,
    get_centered_indices,
    merge_shapes,
)
from mmsynssl.synthesis.assets.style import Style


def _make_bed_end(
    style: Style, width: float, height: float, variant: str
) -> Shape:
    """Create a headboard or footboard: 'padded', 'bars' or 'board'."""
    if variant == 'padded':
        pad_count = style.sample_integer(1, 4)
        centers = get_centered_indices(pad_count) * width / pad_count
        pad = make_rounded_box(width / pad_count, height, 0.1, 0.04)
        return pad.repeat_linear(0, centers)
    if variant == 'bars':
        bar = make_tube([(0, 0.2, 0), (0, height - 0.02, 0)], 0.012, 5)
        x_offsets = np.linspace(-0.36, 0.36, int(width * 6)) * width
        return merge_shapes(
            [make_arch(width, height, 0.022), bar.repeat_linear(0, x_offsets)]
        )
    x = np.linspace(-0.5, 0.5, 11)
    top_edge = height - style.sample_choice(0, 0.5, 0.9) * x**2
    outline = [
        (width / 2, 0.15),
        (-width / 2, 0.15),
        *zip(x * width, top_edge),
    ]
    board = (
        extrude_polygon(outline, 0.04).rotate_x(-np.pi / 2).translate(z=0.02)
    )
    post = make_spindle(style, 0.05, height, 8).translate(width / 2)
    return merge_shapes([board, post.add_mirror_x()])


def build_bed(style: Style) -> Model:
    """Build a bed with a wrinkled blanket and pillows."""
    width = style.sample_choice(0.9, 1.2, 1.4, 1.6, 1.8)
    depth = style.sample_uniform(1.9, 2.05)
    mattress_top = style.sample_uniform(0.45, 0.6)
    variant = style.sample_choice('padded', 'bars', 'board')
    frame_material = {
        'padded': style.sample_upholstery,
        'bars': style.sample_metal,
        'board': style.sample_board,
    }[variant]()
    headboard = _make_bed_end(
        style, width + 0.08, style.sample_uniform(0.9, 1.35), variant
    )
    model = Model().add_shapes(
        frame_material, headboard.translate(z=-depth / 2 - 0.04)
    )
    model.add_shapes(
        frame_material,
        make_box(width, mattress_top - 0.35, depth).translate(y=0.15),
    )
    model.add_shapes(
        frame_material, make_legs(style, width, 0.16, depth, 0.07)
    )
    if variant != 'padded' and style.sample_bool(0.5):
        footboard = _make_bed_end(
            style, width + 0.08, mattress_top + 0.22, variant
        )
        model.add_shapes(
            frame_material, footboard.translate(z=depth / 2 + 0.1)
        )
    linen = (
        style.sample_tiled('weave', 0.6)
        if style.sample_bool(0.6)
        else style.sample_fabric()
    )
    model.add_shapes(
        linen,
        make_rounded_box(width, 0.22, depth, 0.05).translate(
            y=mattress_top - 0.22
        ),
    )
    uncovered_depth = style.sample_uniform(0.35, 0.6)
    drop = style.sample_uniform(0.15, mattress_top - 0.2)
    wrinkle_height = style.sample_uniform(0.015, 0.045)
    blanket = make_draped_cloth(
        style, width, depth - uncovered_depth, drop, wrinkle_height
    ).translate(0, mattress_top, uncovered_depth / 2)
    model.add_shapes(style.sample_fabric(0.6), blanket)
    centers = [0] if width < 1.3 else [-width / 4, width / 4]
    for material, size, z in (
        (linen, 0.66, 0.2),
        (style.sample_fabric(0.6), 0.42, 0.4),
    ):
        for x in centers:
            pillow = make_pillow(style, size, 0.17, 0.42)
            pillow = pillow.rotate_x(style.sample_uniform(0.3, 0.9))
            pillow = pillow.rotate_y(style.sample_uniform(-0.2, 0.2))
            model.add_shapes(
                material,
                pillow.translate(x, mattress_top + 0.07, z - depth / 2),
            )
        if style.sample_bool(0.4):
            break
    model.support_surfaces.append(
        SupportSurface(
            mattress_top + 0.7 * wrinkle_height,
            width - 0.2,
            depth - 0.95,
            z=0.36,
        )
    )
    return model
