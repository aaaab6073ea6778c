"""Generators of tileable building materials and plain fabrics.

The public functions implement ``pool.TextureGenerator``. Wood grain runs along
x. Gray textures are tinted by the material that uses them.
"""

import numpy as np
from numpy.random import Generator

from mmsynssl.synthesis.sampling import sample_choice
from mmsynssl.synthesis.textures.colors import (
    apply_gain,
    blend_colors,
    hsv_to_rgb,
    sample_color,
    sample_pale_color,
    sample_wood_color,
)
from mmsynssl.synthesis.textures.noise import (
    TEXTURE_SIZE,
    get_uv_grid,
    sample_noise,
)

# Floor and wall textures span meters, so they have a higher resolution.
LARGE_TEXTURE_SIZE = 2 * TEXTURE_SIZE


def _sample_wood_grain(rng: Generator, size: int) -> np.ndarray:
    """Sample a gain around 1 with growth rings and fibers."""
    _, v = get_uv_grid(size)
    warp = rng.uniform(0.4, 1.4) * sample_noise(rng, 2.5, 3, size)
    rings = (v * rng.integers(5, 16) + warp) % 1
    fibers = sample_noise(rng, 0.8, 12, size)
    variation = 0.2 * (0.33 - rings**2) + 0.08 * fibers
    return 1 + rng.uniform(0.6, 1.5) * variation


def _compute_tile_grid(
    column_count: int,
    row_count: int,
    row_shifts: np.ndarray,
    joint_width: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a grid of rectangular cells with shifted rows.

    Args:
        column_count: Number of cells in a row.
        row_count: Number of rows.
        row_shifts: Shift of each row along x, in cells.
        joint_width: Width of the joints between cells, in pixels.

    Returns:
        The cell index of each pixel, and the fraction of each pixel that
        joints cover.
    """
    u, v = get_uv_grid(LARGE_TEXTURE_SIZE)
    row = (v * row_count).astype(int)
    column = u * column_count + row_shifts[row].astype(np.float32)
    cell = row * column_count + column.astype(int) % column_count
    inset = np.minimum(
        (0.5 - np.abs(column % 1 - 0.5)) * LARGE_TEXTURE_SIZE / column_count,
        (0.5 - np.abs(v * row_count % 1 - 0.5))
        * LARGE_TEXTURE_SIZE
        / row_count,
    )
    return cell, np.clip(joint_width / 2 + 0.5 - inset, 0, 1)


def generate_wood(rng: Generator) -> np.ndarray:
    """Generate a wooden board or veneer."""
    return apply_gain(
        sample_wood_color(rng), _sample_wood_grain(rng, TEXTURE_SIZE)
    )


def generate_planks(rng: Generator) -> np.ndarray:
    """Generate floorboards or square parquet."""
    column_count = int(rng.integers(1, 4))
    row_count = sample_choice(rng, (8, 12, 16, 24))
    cell, joints = _compute_tile_grid(
        column_count, row_count, rng.random(row_count), 1.2
    )
    u, v = get_uv_grid(LARGE_TEXTURE_SIZE)
    cell_count = column_count * row_count
    grain_offset = rng.integers(LARGE_TEXTURE_SIZE, size=cell_count)[cell]
    index = np.arange(LARGE_TEXTURE_SIZE)
    gain = _sample_wood_grain(rng, LARGE_TEXTURE_SIZE)[
        index[:, None], (index + grain_offset) % LARGE_TEXTURE_SIZE
    ]
    gain *= rng.normal(1, rng.uniform(0.04, 0.15), cell_count)[cell]
    gain *= 1 - rng.uniform(0.3, 0.7) * joints
    if rng.random() < 0.25:
        is_transposed = ((u * 4).astype(int) + (v * 4).astype(int)) % 2 == 0
        gain = np.where(is_transposed, gain.T, gain)
    return apply_gain(sample_wood_color(rng), gain)


def generate_tile(rng: Generator) -> np.ndarray:
    """Generate uniform, checkered, staggered or mosaic tiles with grout."""
    column_count = sample_choice(rng, (4, 4, 6, 8, 16))
    is_staggered = rng.random() < 0.3
    row_count = column_count * (2 if is_staggered else 1)
    row_shifts = np.arange(row_count) % 2 * 0.5 * is_staggered
    cell, joints = _compute_tile_grid(
        column_count, row_count, row_shifts, rng.uniform(1.2, 3)
    )
    base_color = (
        sample_pale_color(rng) if rng.random() < 0.65 else sample_color(rng)
    )
    colors = np.tile(base_color, (column_count * row_count, 1))
    index = np.arange(column_count * row_count)
    variant = rng.random()
    if variant < 0.18:
        colors[(index + index // column_count) % 2 == 0] = sample_color(rng)
    elif variant < 0.35:
        colors[rng.random(len(index)) < 0.25] = sample_color(rng)
    colors *= rng.normal(1, rng.uniform(0.01, 0.1), (len(index), 1))
    amplitude = rng.uniform(0, 0.07)
    gain = 1 + amplitude * sample_noise(rng, 1.2, size=LARGE_TEXTURE_SIZE)
    grout = np.full(3, (base_color.mean() + rng.uniform(0.45, 0.75)) % 0.9)
    return blend_colors(apply_gain(colors[cell], gain), grout, joints)


def generate_brick(rng: Generator) -> np.ndarray:
    """Generate a brick or stone wall with mortar."""
    column_count, row_count = sample_choice(
        rng, ((6, 18), (6, 18), (4, 10), (3, 14))
    )
    row_shifts = (
        np.arange(row_count) % 2 * 0.5
        if column_count == 6
        else rng.random(row_count)
    )
    cell, joints = _compute_tile_grid(column_count, row_count, row_shifts, 2.5)
    clay_color = hsv_to_rgb(
        rng.uniform(0.02, 0.08), rng.uniform(0.4, 0.65), 0.6
    )
    base_color = (
        clay_color if rng.random() < 0.6 else 0.85 * sample_pale_color(rng)
    )
    colors = base_color * rng.normal(1, 0.14, (column_count * row_count, 1))
    mortar = np.full(3, sample_choice(rng, (0.3, 0.7, 0.8)))
    wall = blend_colors(colors[cell], mortar, joints)
    return apply_gain(
        wall, 1 + 0.09 * sample_noise(rng, 0.8, size=LARGE_TEXTURE_SIZE)
    )


def generate_stone(rng: Generator) -> np.ndarray:
    """Generate veined marble or speckled granite."""
    base_color = sample_pale_color(rng) * sample_choice(rng, (1, 1, 0.7, 0.35))
    vein_color = (
        base_color * 0.45 if base_color.mean() > 0.45 else base_color + 0.4
    )
    if rng.random() < 0.5:
        alpha = 0.8 * np.exp(
            -rng.uniform(3, 9) * np.abs(sample_noise(rng, 1.9, 2))
        )
    else:
        alpha = sample_noise(rng, sample_choice(rng, (0.3, 0.6, 0.9))) - 0.4
    return apply_gain(
        blend_colors(base_color, vein_color, alpha),
        1 + 0.05 * sample_noise(rng, 1.3),
    )


def generate_plaster(rng: Generator) -> np.ndarray:
    """Generate slightly uneven white plaster."""
    amplitude = rng.uniform(0.006, 0.035)
    return apply_gain(
        (0.95,) * 3,
        1 + amplitude * sample_noise(rng, sample_choice(rng, (0.7, 1.2))),
    )


def generate_ceiling_tile(rng: Generator) -> np.ndarray:
    """Generate the panels of a suspended ceiling."""
    row_count = sample_choice(rng, (2, 4))
    _, joints = _compute_tile_grid(4, row_count, np.zeros(row_count), 3)
    panels = apply_gain(
        (0.9,) * 3, 1 + 0.025 * sample_noise(rng, 0.3, size=LARGE_TEXTURE_SIZE)
    )
    return blend_colors(panels, np.full(3, rng.uniform(0.4, 0.7)), joints)


def generate_carpet(rng: Generator) -> np.ndarray:
    """Generate gray carpet pile or fur."""
    amplitude = rng.uniform(0.04, 0.13)
    pile = sample_noise(rng, 0.4) + 0.6 * sample_noise(rng, 1.2)
    return apply_gain((0.85,) * 3, 1 + amplitude * pile)


def generate_weave(rng: Generator) -> np.ndarray:
    """Generate gray cloth with uneven threads and soft creases."""
    threads = sample_noise(rng, 0.3, 8) + sample_noise(rng, 0.3, 8).T
    creases = np.abs(sample_noise(rng, 2, 2)) - 0.8
    gain = rng.uniform(0.015, 0.06) * threads + rng.uniform(0, 0.09) * creases
    return apply_gain((0.88,) * 3, 1 + gain)


def generate_wicker(rng: Generator) -> np.ndarray:
    """Generate woven cane."""
    u, v = get_uv_grid()
    relief = np.sin(np.pi * (u * 8 + np.floor(v * 16)))
    gain = np.abs(np.sin(np.pi * v * 16)) ** 0.5 * (0.85 + 0.25 * relief)
    return apply_gain(
        sample_wood_color(rng), gain + 0.15 + 0.06 * sample_noise(rng)
    )


def generate_mottle(rng: Generator) -> np.ndarray:
    """Generate gray blotches for leaves, peel, leather and glaze."""
    blotches = sample_noise(
        rng, sample_choice(rng, (1, 1.5)), sample_choice(rng, (1, 1, 4))
    )
    return apply_gain((0.85,) * 3, 1 + rng.uniform(0.05, 0.16) * blotches)
