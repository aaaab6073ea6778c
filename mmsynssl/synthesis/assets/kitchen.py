"""Model builders for kitchen units and large kitchen appliances.

The ``build_*`` functions implement ``catalog.ModelBuilder``.
"""

import numpy as np
import shapely

from mmsynssl.synthesis.assets.furniture_parts import (
    CabinetFronts,
    make_arch,
    make_faucet,
    make_knobs,
)
from mmsynssl.synthesis.assets.model import Model, SupportSurface
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_cylinder,
    make_quad,
    make_rounded_box,
    sweep_superellipse,
    triangulate_polygon,
)
from mmsynssl.synthesis.assets.shape import get_centered_indices
from mmsynssl.synthesis.assets.style import (
    BLACK,
    CHROME,
    DARK_GLASS,
    Style,
    make_solid_material,
)

_COUNTER_HEIGHT = 0.9
_COUNTER_DEPTH = 0.6


class KitchenUnitBuilder:
    """Builder of kitchen cabinets that share materials and handles.

    Args:
        style: Sampler of dimensions and materials.
    """

    def __init__(self, style: Style) -> None:
        self.style = style
        self.body_material = style.sample_board()
        self.fronts = CabinetFronts(style, self.body_material)
        stone = style.sample_tiled('stone', 0.7, gloss_probability=0.8)
        self.countertop_material = style.sample_choice(
            stone, stone, style.sample_board()
        )
        self.backsplash_material = style.sample_textured(
            'tile', style.sample_uniform(0.5, 1), 1, 0.7
        )

    def build_base_unit(
        self, width: float, has_sink: bool, has_backsplash: bool
    ) -> Model:
        """Build a floor cabinet with a countertop.

        Args:
            width: Size along x in meters.
            has_sink: Whether the countertop has a sink. Otherwise it is a
                support surface.
            has_backsplash: Whether to add tiles on the wall behind the unit.

        Returns:
            A model of the category 'counter'.
        """
        style = self.style
        height = _COUNTER_HEIGHT
        depth = _COUNTER_DEPTH
        model = Model('counter', 'furniture')
        model.add_shapes(
            BLACK, make_box(width, 0.1, depth - 0.1).translate(z=-0.05)
        )
        body_height = height - (0.3 if has_sink else 0.14)
        model.add_shapes(
            self.body_material,
            make_box(width, body_height, depth - 0.05).translate(
                0, 0.1, -0.025
            ),
        )
        if has_backsplash:
            model.add_shapes(
                self.backsplash_material,
                make_quad(width, 0.5).translate(0, height, 0.002 - depth / 2),
            )
        column_count = max(1, round(width / 0.55))
        z = depth / 2 - 0.05
        for x in get_centered_indices(column_count) * width / column_count:
            if not has_sink and style.sample_bool(0.3):
                self.fronts.add_drawers(
                    model, (x, 0.1, z), width / column_count, 0.76, 3
                )
            else:
                self.fronts.add_doors(
                    model, (x, 0.1, z), width / column_count, 0.6, 0.8
                )
                self.fronts.add_drawers(
                    model, (x, 0.7, z), width / column_count, 0.16, 1
                )
        if has_sink:
            return self._add_sink(model, width)
        model.support_surfaces.append(
            SupportSurface(height, width, depth - 0.04, clearance=0.45)
        )
        return model.add_shapes(
            self.countertop_material,
            make_box(width, 0.04, depth).translate(y=height - 0.04),
        )

    def _add_sink(self, model: Model, width: float) -> Model:
        height = _COUNTER_HEIGHT
        depth = _COUNTER_DEPTH
        top = shapely.box(-width / 2, -depth / 2, width / 2, depth / 2)
        top -= shapely.box(-0.24, -0.16, 0.24, 0.16)
        model.add_shapes(
            self.countertop_material,
            triangulate_polygon(top).translate(y=height),
        )
        model.add_shapes(
            self.countertop_material,
            make_box(width, 0.04, 0.02).translate(0, height - 0.041, 0.29),
        )
        side_panels = make_box(0.02, 0.199, depth - 0.05).translate(
            width / 2 - 0.01, height - 0.2, -0.025
        )
        model.add_shapes(self.body_material, side_panels.add_mirror_x())
        profile = [
            (0, height),
            (0.01, height + 0.006),
            (0.05, height + 0.006),
            (0.06, height - 0.02),
            (0.08, height - 0.17),
            (0.5, height - 0.18),
        ]
        model.add_shapes(
            make_solid_material(0.6, 0.2, 0.3),
            sweep_superellipse(0.57, 0.41, profile, 10),
        )
        return model.add_shapes(
            CHROME, make_faucet(self.style, 0.3).translate(0, height, -0.24)
        )

    def build_wall_unit(self, width: float, height: float) -> Model:
        """Build a cabinet that is mounted above a countertop.

        Args:
            width: Size along x in meters.
            height: Size along y in meters.

        Returns:
            A model of the category 'wall_cabinet'.
        """
        model = Model('wall_cabinet', 'furniture').add_shapes(
            self.body_material, make_box(width, height, 0.3)
        )
        column_count = max(1, round(width / 0.75))
        for x in get_centered_indices(column_count) * width / column_count:
            self.fronts.add_doors(
                model, (x, 0, 0.15), width / column_count, height, 0.2
            )
        return model


def build_stove(style: Style) -> Model:
    """Build a stove with four burners and an oven."""
    width = style.sample_choice(0.6, 0.6, 0.76)
    height = _COUNTER_HEIGHT
    depth = _COUNTER_DEPTH - 0.04
    casing = style.sample_casing()
    model = Model(
        support_surfaces=[
            SupportSurface(
                height + 0.015, width, depth - 0.1, z=0.03, clearance=0.3
            )
        ]
    )
    model.add_shapes(
        casing,
        make_box(width, height, depth),
        make_box(width, 0.1, 0.04).translate(0, height, 0.02 - depth / 2),
    )
    burners = (
        make_cylinder(0.09, 0.015, 10)
        .translate(width / 4, height, 0.12)
        .add_mirror_xz()
    )
    model.add_shapes(
        BLACK,
        burners.translate(z=0.03),
        make_knobs(5, width / 3).translate(0, height - 0.07, depth / 2),
    )
    model.add_shapes(
        DARK_GLASS,
        make_box(width - 0.12, 0.38, 0.02).translate(0, 0.26, depth / 2),
    )
    handle = (
        make_arch(width - 0.14, 0.045, 0.01)
        .rotate_y_to_z()
        .translate(0, 0.71, depth / 2)
    )
    return model.add_shapes(CHROME, handle)


def build_cooker_hood(style: Style) -> Model:
    """Build an extractor hood with a chimney."""
    profile = [(0.3, 0), (0, 0), (0, 0.04), (0.15, 0.22), (0.16, 0.26)]
    chimney = [(0.16, 0.62), (0.16, 0.65), (0.3, 0.65)]
    hood = sweep_superellipse(0.6, 0.48, profile + chimney, 12)
    return Model().add_shapes(style.sample_casing(), hood)


def build_fridge(style: Style) -> Model:
    """Build a two-door refrigerator with notes attached to it."""
    width = style.sample_uniform(0.58, 0.85)
    height = style.sample_uniform(1.4, 1.9)
    depth = 0.58
    split_y = height * style.sample_choice(0.35, 0.68)
    model = Model(
        support_surfaces=[SupportSurface(height, width, depth, clearance=0.35)]
    )
    model.add_shapes(
        style.sample_casing(),
        make_box(width, height, depth),
        make_rounded_box(width, split_y - 0.06, 0.07, 0.025).translate(
            0, 0.05, depth / 2 + 0.03
        ),
        make_rounded_box(width, height - split_y, 0.07, 0.025).translate(
            0, split_y, depth / 2 + 0.03
        ),
    )
    handle = make_arch(0.3, 0.045, 0.011).rotate_y_to_z().rotate_z(np.pi / 2)
    handles = handle.repeat_linear(1, (split_y - 0.22, split_y + 0.22))
    model.add_shapes(
        style.sample_metal(),
        handles.translate(0.07 - width / 2, 0, depth / 2 + 0.06),
    )
    for i in range(style.sample_integer(0, 5)):
        note = make_quad(0.13, 0.17).rotate_z(style.sample_uniform(-0.2, 0.2))
        x = style.sample_uniform(-0.1, width / 2 - 0.1)
        y = style.sample_uniform(split_y, height - 0.2)
        material = style.sample_textured(
            style.sample_choice('label', 'document'), 0.15
        )
        model.add_shapes(
            material, note.translate(x, y, depth / 2 + 0.067 + i * 0.001)
        )
    return model
