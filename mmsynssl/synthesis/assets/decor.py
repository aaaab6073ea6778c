"""Model builders for pictures and other wall decoration.

The public functions implement ``catalog.ModelBuilder``.
"""

from mmsynssl.synthesis.assets.furniture_parts import make_frame
from mmsynssl.synthesis.assets.image_planes import (
    make_image_disk,
    make_image_quad,
)
from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_quad,
    revolve_profile,
)
from mmsynssl.synthesis.assets.style import BLACK, MIRROR, WHITE, Style


def _build_rectangular_frame(
    style: Style, width: float, height: float, face_material: MaterialBinding
) -> Model:
    """Build a rectangular frame around ``face_material``."""
    border = style.sample_uniform(0.015, 0.05)
    frame_material = style.sample_choice(
        style.sample_wood, style.sample_paint, style.sample_metal
    )()
    model = Model().add_shapes(
        frame_material, make_frame(width, height, border, 0.028)
    )
    if face_material is not MIRROR and style.sample_bool(0.4):
        model.add_shapes(
            WHITE,
            make_quad(width - border, height - border).translate(
                0, border / 2, 0.01
            ),
        )
        border += 0.12 * min(width, height)
    return model.add_shapes(
        face_material,
        make_image_quad(width - 2 * border, height - 2 * border).translate(
            0, border, 0.013
        ),
    )


def build_picture(style: Style) -> Model:
    """Build a framed picture, an unframed canvas or a poster."""
    height = style.sample_uniform(0.3, 0.9)
    width = height * style.sample_choice(0.72, 0.8, 1, 1.3, 1.5)
    image = style.sample_textured(
        'picture' if style.sample_bool(0.85) else 'label'
    )
    if style.sample_bool(0.75):
        return _build_rectangular_frame(style, width, height, image)
    model = Model().add_shapes(WHITE, make_box(width, height, 0.02))
    return model.add_shapes(
        image, make_image_quad(width, height).translate(z=0.012)
    )


def build_photo_frame(style: Style) -> Model:
    """Build a small picture frame that leans on a strut."""
    width = style.sample_uniform(0.13, 0.22)
    height = style.sample_uniform(0.15, 0.24)
    model = _build_rectangular_frame(
        style, width, height, style.sample_textured('picture')
    )
    model.add_shapes(
        BLACK, make_box(width - 0.01, height - 0.01, 0.006).translate(y=0.005)
    )
    for shapes in model.submeshes.values():
        shapes[:] = [shape.rotate_x(-0.2) for shape in shapes]
    return model.add_shapes(
        BLACK,
        make_box(width / 2, 0.6 * height, 0.006)
        .rotate_x(0.5)
        .translate(z=-0.1),
    )


def _build_round_frame(
    style: Style, radius: float, face_material: MaterialBinding
) -> Model:
    """Build a circular frame around ``face_material``."""
    rim = [(radius + 0.02, 0), (radius + 0.015, 0.035), (radius, 0.02)]
    material = style.sample_choice(
        style.sample_wood, style.sample_metal, style.sample_plastic
    )()
    model = Model().add_shapes(
        material,
        revolve_profile(rim, 24).rotate_y_to_z().translate(y=radius + 0.02),
    )
    return model.add_shapes(
        face_material,
        make_image_disk(radius).translate(0, radius + 0.02, 0.02),
    )


def build_mirror(style: Style) -> Model:
    """Build a round or rectangular mirror."""
    if style.sample_bool(0.3):
        return _build_round_frame(
            style, style.sample_uniform(0.22, 0.36), MIRROR
        )
    width = style.sample_uniform(0.45, 0.9)
    height = style.sample_uniform(0.55, 0.85)
    return _build_rectangular_frame(style, width, height, MIRROR)


def build_clock(style: Style) -> Model:
    """Build a wall clock."""
    return _build_round_frame(
        style, style.sample_uniform(0.12, 0.22), style.sample_textured('dial')
    )


def build_noticeboard(style: Style) -> Model:
    """Build a cork board or a whiteboard with pinned papers."""
    width = style.sample_uniform(0.7, 1.4)
    height = style.sample_uniform(0.6, 0.9)
    cork = style.sample_tiled('carpet', 0.4, (0.75, 0.58, 0.38))
    model = _build_rectangular_frame(
        style, width, height, style.sample_choice(cork, WHITE)
    )
    for i in range(style.sample_integer(3, 9)):
        size = style.sample_uniform(0.1, 0.22)
        note = make_image_quad(size, 1.35 * size).rotate_z(
            style.sample_uniform(-0.12, 0.12)
        )
        x = style.sample_uniform(-0.5, 0.5) * (width - 0.35)
        texture_type = style.sample_choice(
            'document', 'document', 'label', 'picture'
        )
        y = style.sample_uniform(0.05, height - 0.35)
        z = 0.015 + 0.001 * i
        model.add_shapes(
            style.sample_textured(texture_type), note.translate(x, y, z)
        )
    return model


def build_switch(style: Style) -> Model:
    """Build a light switch or a power outlet."""
    model = Model().add_shapes(
        style.sample_casing(), make_box(0.085, 0.085, 0.012)
    )
    return model.add_shapes(
        style.sample_casing(),
        make_box(0.03, 0.045, 0.012).translate(0, 0.02, 0.005),
    )
