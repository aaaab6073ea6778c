"""The settings that determine the content of a rendered scene."""

import numbers
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import PathLike

# Increase these whenever the same settings give different scenes, so that a
# store is never extended with inconsistent ones. The second applies only to
# stores that are rendered with ``assets``, and the third with ``objects``.
ENGINE_VERSION = 1
IMPORTER_VERSION = 2
OBJECT_ENGINE_VERSION = 1

FIELD_OF_VIEW = 60.0  # horizontal, in degrees
IMAGE_SIZE_RANGE = 16, 2048
MAX_PIXELS = 1920 * 1080
MAX_ASPECT_RATIO = 3
MAX_PAIRS = 5000
# The encoded views of a scene stay in memory until its shard is written.
MAX_SCENE_PIXELS = 200_000_000
MAX_ROTATION = 45.0  # degrees
DIRECTORY_FIELDS = 'assets', 'textures', 'layouts'
# The optional camera settings, and the limits of their intervals.
CAMERA_LIMITS = dict(
    fov=(20.0, 120.0),
    roll=(-180.0, 180.0),
    pitch=(-80.0, 80.0),
    camera_height=(0.35, 2.4),
)

Interval = tuple[float, float]
OBJECT_CAMERA_LIMITS = dict(
    distance=(1.0, 20.0),
    fov=CAMERA_LIMITS['fov'],
    roll=CAMERA_LIMITS['roll'],
    pitch=(-89.0, 0.0),
)
OBJECT_COLORS = 'keep', 'random'


@dataclass(frozen=True)
class Quality:
    """Sample counts and spacings of the renderer. Lengths are in meters.

    Args:
        shadow_spacing: Distance between the samples of light visibility.
        shadow_rays: Rays from such a sample to its strongest light.
        penumbra_rays: Rays to that light if it is partly occluded.
        gather_spacing: Distance between the samples of indirect light.
        gather_rays: Rays from each sample of indirect light.
        patch_size: Size of the radiosity patches.
        patch_rays: Rays from each patch.
        edge_rays: Rays through each pixel on an edge.
        texture_taps: Texture samples per pixel.
        max_traced_roughness: Largest roughness whose reflection is traced.
            Rougher coats reflect their indirect irradiance.
        refine: Whether to sample sharp shadows and high-contrast edges three
            times as densely, and to shade surfaces between pixel centers.
        bounces: Number of indirect bounces.
        sparse_shading: Whether to interpolate the lighting of most pixels
            from their neighbors. Reflections are then not traced.
        min_edge_contrast: Edges of a lower contrast, relative to the mean
            level of the image, are not anti-aliased.
        rasterize: Whether a z-buffer replaces the rays through pixel centers.
    """

    shadow_spacing: float
    shadow_rays: int
    penumbra_rays: int
    gather_spacing: float
    gather_rays: int
    patch_size: float
    patch_rays: int
    edge_rays: int
    texture_taps: int
    max_traced_roughness: float
    refine: bool = True
    bounces: int = 3
    sparse_shading: bool = False
    min_edge_contrast: float = 0.0
    rasterize: bool = False


QUALITIES = {
    'draft': Quality(0.1, 2, 6, 0.28, 12, 0.5, 6, 2, 2, 0.2, refine=False),
    'standard': Quality(0.03, 6, 14, 0.05, 32, 0.08, 6, 4, 8, 0.55),
    'high': Quality(0.018, 10, 32, 0.035, 96, 0.05, 8, 8, 13, 1.0),
}
# The lighting of objects is shared by fewer views, so it has fewer samples.
_SPARSE: dict[str, Any] = dict(
    refine=False, bounces=2, sparse_shading=True, rasterize=True
)
OBJECT_QUALITIES = {
    'draft': Quality(
        0.08, 2, 4, 0.2, 6, 0.8, 4, 2, 1, 0, min_edge_contrast=0.7, **_SPARSE
    ),
    'standard': Quality(
        0.03, 2, 5, 0.1, 10, 0.6, 4, 2, 2, 0, min_edge_contrast=0.4, **_SPARSE
    ),
    'high': replace(QUALITIES['standard'], rasterize=True),
}


def check_range(
    name: str, value: object, low: float, high: float, integer: bool = True
) -> None:
    """Check that a setting is a number in a closed interval.

    Args:
        name: Name of the setting, for the error message.
        value: Its value.
        low: Smallest valid value.
        high: Largest valid value.
        integer: Whether the value must be an integer.

    Raises:
        UserError: If the value is invalid.
    """
    cls = numbers.Integral if integer else numbers.Real
    if not (isinstance(value, cls) and low <= value <= high):  # type: ignore[operator]
        expected = 'an integer' if integer else 'a number'
        raise UserError(
            f'{name} is {value!r}. Give {expected} from {low:,} to {high:,}.'
        )


def check_interval(name: str, value: Any, low: float, high: float) -> Interval:
    """Check that a setting is a number, or a minimum and a maximum.

    Args:
        name: Name of the setting, for the error message.
        value: Its value.
        low: Smallest valid number.
        high: Largest valid number.

    Returns:
        The minimum and the maximum, which are equal for a single number.

    Raises:
        UserError: If the value is invalid.
    """
    bounds = list(value) if isinstance(value, list | tuple) else [value]
    for bound in bounds:
        check_range(name, bound, low, high, integer=False)
    if len(bounds) not in (1, 2) or bounds[0] > bounds[-1]:
        raise UserError(
            f'{name} is {value!r}. Give one number, or a minimum and then a '
            'maximum.'
        )
    return float(bounds[0]), float(bounds[-1])


def _check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(
            f'{name} is {value!r}. Choose from {", ".join(choices)}.'
        )


def _check_size(size: Any) -> tuple[int, int]:
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise UserError(
            f'size is {size!r}. Give a width and a height, such as (320, 240).'
        )
    width, height = size
    check_range('The width', width, *IMAGE_SIZE_RANGE)
    check_range('The height', height, *IMAGE_SIZE_RANGE)
    if width * height > MAX_PIXELS or max(size) > MAX_ASPECT_RATIO * min(size):
        raise UserError(
            f'size is {width}x{height}. A view has at most {MAX_PIXELS:,} '
            f'pixels and an aspect ratio of at most {MAX_ASPECT_RATIO}.'
        )
    return int(width), int(height)


def _canonicalize_settings(
    settings: 'Settings',
    count_name: str,
    views_per_item: int,
    interval_limits: Mapping[str, tuple[float, float]],
) -> None:
    """Check the fields that all settings have, and convert their types.

    Equal settings then compare and serialize equally.

    Args:
        settings: The settings, which are modified in place.
        count_name: The field that counts the items of a scene.
        views_per_item: The number of views in such an item.
        interval_limits: The limits of each field that is an interval.
    """
    count = getattr(settings, count_name)
    check_range(count_name, count, 1, 2 * MAX_PAIRS // views_per_item)
    check_range('seed', settings.seed, 0, 2**63 - 1)
    _check_choice('quality', settings.quality, QUALITIES)
    width, height = size = _check_size(settings.size)
    max_count = MAX_SCENE_PIXELS // (views_per_item * width * height)
    if count > max_count:
        raise UserError(
            f'{count_name} is {count}, and a scene holds at most '
            f'{max_count:,} at {width}x{height}. Render more scenes instead.'
        )
    canonical: dict[str, Any] = dict(
        size=size, seed=int(settings.seed), glossy=bool(settings.glossy)
    )
    canonical[count_name] = int(count)
    for name in DIRECTORY_FIELDS:
        if (path := getattr(settings, name)) is not None:
            canonical[name] = os.fspath(path)
    for name, limits in interval_limits.items():
        interval = getattr(settings, name)
        if interval is None:
            interval = getattr(type(settings), name)
        if interval is not None:
            canonical[name] = check_interval(name, interval, *limits)
    for name, value in canonical.items():
        object.__setattr__(settings, name, value)


@dataclass(frozen=True)
class RenderSettings:
    """The settings that, with the index of a scene, determine all its bytes.

    Args:
        pairs: Number of view pairs in each scene.
        size: Width and height of a view in pixels.
        seed: Random seed of the dataset.
        quality: 'draft', 'standard' or 'high'. It does not affect the labels.
        max_yaw: Largest yaw between the views of a pair, in degrees.
        max_pitch: Largest pitch between the views of a pair, in degrees.
        glossy: Whether materials keep their specular coats.
        assets: A directory of meshes, or a Sweet Home 3D library, with which
            the rooms are furnished.
        textures: A directory of images that replace built-in textures.
        layouts: A directory of room shells that replace the sampled ones.
        fov: Horizontal field of view in degrees; by default 60. This and the
            next three settings are a number, or a minimum and a maximum
            between which each pair draws a value uniformly.
        roll: Rotation of the camera about its optical axis in degrees,
            clockwise as seen from behind it; by default 0.
        pitch: Elevation of the optical axis in degrees, positive upward. By
            default it follows the trajectory, mostly from -35 to 8.
        camera_height: Meters above the floor, within which the trajectory
            moves; by default 1 to 1.8.

    Raises:
        UserError: If a value is out of range.
    """

    pairs: int = 50
    size: tuple[int, int] = (320, 240)
    seed: int = 0
    quality: str = 'standard'
    max_yaw: float = 10.0
    max_pitch: float = 5.0
    glossy: bool = True
    assets: PathLike | None = None
    textures: PathLike | None = None
    layouts: PathLike | None = None
    fov: Interval | None = None
    roll: Interval | None = None
    pitch: Interval | None = None
    camera_height: Interval | None = None

    def __post_init__(self) -> None:
        _canonicalize_settings(self, 'pairs', 2, CAMERA_LIMITS)
        for name in 'max_yaw', 'max_pitch':
            angle = getattr(self, name)
            check_range(name, angle, 0, MAX_ROTATION, integer=False)
            object.__setattr__(self, name, float(angle))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, without the camera settings that are unset."""
        return {
            name: value
            for name, value in asdict(self).items()
            if value is not None or name not in CAMERA_LIMITS
        }


@dataclass(frozen=True)
class ObjectSettings:
    """The settings of a dataset whose views are centered on your meshes.

    Args:
        objects: A directory with meshes as ``<class>/<file>``. A file that is
            directly in it is a class of its own.
        views: Number of views of each scene.
        size: Width and height of a view in pixels.
        seed: Random seed of the dataset.
        quality: 'draft', 'standard' or 'high'. It does not affect the labels.
        colors: 'keep' for the colors of the files, or 'random' for new ones in
            each instance. A mesh without colors always gets random ones.
        upright: Probability that an object is set down upright. The others
            are dropped with a uniformly random rotation.
        distance: From the camera to the object that it is aimed at, in
            multiples of the mean size of the scene's objects. This and the
            next three settings are a number, or a minimum and a maximum
            between which each view samples a value.
        fov: Horizontal field of view in degrees.
        roll: Rotation of the camera about its optical axis in degrees,
            clockwise as seen from behind it.
        pitch: Elevation of the optical axis in degrees. It is negative,
            because the camera looks down at the objects.
        glossy: Whether materials keep their specular coats.
        assets: Unlabeled meshes with which the rooms are furnished.
        textures: A directory of images that replace built-in textures.
        layouts: A directory of room shells that replace the sampled ones.

    Raises:
        UserError: If a value is out of range.
    """

    objects: PathLike
    views: int = 40
    size: tuple[int, int] = (320, 240)
    seed: int = 0
    quality: str = 'standard'
    colors: str = 'keep'
    upright: float = 0.6
    distance: Interval = (3.0, 10.0)
    fov: Interval = (45.0, 70.0)
    roll: Interval = (-35.0, 35.0)
    pitch: Interval = (-80.0, -10.0)
    glossy: bool = True
    assets: PathLike | None = None
    textures: PathLike | None = None
    layouts: PathLike | None = None

    def __post_init__(self) -> None:
        _canonicalize_settings(self, 'views', 1, OBJECT_CAMERA_LIMITS)
        _check_choice('colors', self.colors, OBJECT_COLORS)
        check_range('upright', self.upright, 0, 1, integer=False)
        object.__setattr__(self, 'upright', float(self.upright))
        object.__setattr__(self, 'objects', os.fspath(self.objects))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields."""
        return asdict(self)


Settings = RenderSettings | ObjectSettings


def build_settings(**fields: Any) -> Settings:
    """Build ``ObjectSettings`` if ``objects`` is given, else those of rooms.

    Args:
        **fields: The arguments of the class.

    Returns:
        The settings.

    Raises:
        UserError: If a field is invalid, or is not one of that class.
    """
    has_objects = 'objects' in fields
    cls = ObjectSettings if has_objects else RenderSettings
    if unknown := sorted(fields.keys() - cls.__dataclass_fields__.keys()):
        raise UserError(
            f'Rendering {"with" if has_objects else "without"} `objects` has '
            f'no setting {", ".join(unknown)}. Its settings are '
            f'{", ".join(cls.__dataclass_fields__)}.'
        )
    return cls(**fields)
