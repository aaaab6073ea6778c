"""Generation of a room with labeled objects and distractors on a workspace."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.shape import build_rotation_matrix
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.importers.assets import UP_ROTATIONS, ImportedModel
from mmsynssl.synthesis.importers.name_parsing import infer_category
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.objects.distractors import (
    build_large_distractor,
    build_small_distractor,
)
from mmsynssl.synthesis.objects.library import ObjectLibrary, TargetMesh
from mmsynssl.synthesis.objects.lighting import sample_lights
from mmsynssl.synthesis.objects.materials import (
    jitter_material,
    sample_random_material,
)
from mmsynssl.synthesis.objects.workspace import (
    DropItem,
    Workspace,
    cover_workspace,
    drop_items,
    place_workspace,
    sample_rotation,
    scatter_models,
)
from mmsynssl.synthesis.rooms.builder import build_empty_room, furnish_room
from mmsynssl.synthesis.scene import Instance, Material, Scene
from mmsynssl.synthesis.settings import ObjectSettings

_TARGET_COUNT_RANGE = 9, 15
_DISTRACTOR_COUNT_RANGE = 20, 45
# The sizes of the meshes of a scene differ by at most this factor.
_MAX_SIZE_RATIO = 5
# A scene is scaled so that the mean size of its meshes is in this range, in
# meters. Physics, distractors and lighting samples then suit any mesh.
_SIZE_RANGE = 0.1, 0.18
_TILT = math.radians(10)
# The spacing of lighting samples relative to that of a room.
_SURFACE_SPACING, _OBJECT_SPACING, _BACKGROUND_SPACING = 0.5, 0.9, 4.0


@dataclass(frozen=True, eq=False)
class Target:
    """A labeled object in a scene.

    Args:
        mesh: Its mesh.
        scale: The factor from the model frame of the mesh to the scene.
        rotation: 3 x 3 rotation from the model frame to the scene.
        position: The origin of the model frame in the scene.
    """

    mesh: TargetMesh
    scale: float
    rotation: np.ndarray
    position: np.ndarray

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Transform N x 3 ``points`` from the model frame to the scene."""
        return points @ (self.scale * self.rotation.T) + self.position


@dataclass(frozen=True, eq=False)
class ObjectScene:
    """A scene with labeled objects.

    Args:
        scene: The scene, whose first instances are those of ``targets``.
        targets: The labeled objects.
        scale: The length in the scene of one real meter.
        object_size: The geometric mean size of the meshes, in the scene.
    """

    scene: Scene
    targets: list[Target]
    scale: float
    object_size: float


def _sample_meshes(
    style: Style, objects: ObjectLibrary, index: int
) -> list[TargetMesh]:
    """Sample meshes of comparable sizes, with all classes equally often."""
    count = style.sample_integer(*_TARGET_COUNT_RANGE)
    # Scenes take turns in their first class, so that none is left out.
    first = objects.classes[index % len(objects.classes)]
    others = [name for name in objects.classes if name != first]
    names = [first, *style.sample_permutation(others)]
    meshes: list[TargetMesh] = []
    for name in (names * count)[:count]:
        mesh = objects.load_mesh(style.sample_choice(*objects.assets[name]))
        sizes = [x.size for x in (mesh, *meshes)]
        if max(sizes) <= _MAX_SIZE_RATIO * min(sizes):
            meshes.append(mesh)
    return (meshes * count)[:count]


def build_target_model(
    mesh: TargetMesh, scale: float, style: Style | None, keep_colors: bool
) -> Model:
    """Build a model of a labeled mesh.

    Args:
        mesh: The mesh.
        scale: The length of the longest side of the model.
        style: Sampler of materials, or None if only the geometry matters.
        keep_colors: Whether to keep the colors of the file, where it has any.

    Returns:
        A model that stands on the origin.
    """
    sources = mesh.submeshes
    if not keep_colors:
        sources = [replace(x, material=None, colors=None) for x in sources]
    model = ImportedModel(class_name=mesh.class_name, sources=sources)
    default = MaterialBinding(Material())
    for index, source in enumerate(sources):
        if style and (not index or style.sample_bool(0.3)):
            default = sample_random_material(style, 1)
        # Submeshes with the same binding object would be merged.
        binding = replace(default)
        if style and source.material:
            binding = MaterialBinding(jitter_material(style, source.material))
        shape = replace(source.shape, vertices=source.shape.vertices * scale)
        model.add_shapes(binding, shape)
    return model


def _sample_target_rotation(
    style: Style, mesh: TargetMesh, upright: float
) -> np.ndarray | None:
    if not style.sample_bool(upright):
        return sample_rotation(style)
    if mesh.has_up_axis:
        return None
    # The tilt topples a pose that is barely stable, like a washer on its edge.
    tilt = build_rotation_matrix(0, _TILT) @ build_rotation_matrix(2, _TILT)
    return tilt @ style.sample_choice(*UP_ROTATIONS.values())


def _sample_distractors(
    style: Style,
    workspace: Workspace,
    meshes: Sequence[TargetMesh],
    object_size: float,
    excluded: Collection[str],
) -> list[tuple[Model, DropItem]]:
    distractors = []
    count = style.sample_integer(*_DISTRACTOR_COUNT_RANGE)
    for _ in range(round(count * (workspace.width * workspace.depth) ** 0.5)):
        size = object_size * 2 ** style.sample_uniform(-1.2, 0.7)
        model = build_small_distractor(style, size, meshes, excluded)
        rotation = sample_rotation(style) if style.sample_bool(0.3) else None
        spread = style.sample_choice(0.3, 1, 1)
        item = DropItem(model.get_vertices(), rotation, spread)
        distractors.append((model, item))
    return distractors


def _set_spacing(
    instances: Sequence[Instance], factor: float
) -> list[Instance]:
    """Return ``instances`` as background, with a spacing ``factor``."""
    return [replace(x, semantic=0, spacing_factor=factor) for x in instances]


def build_object_scene(
    rng: np.random.Generator,
    settings: ObjectSettings,
    objects: ObjectLibrary,
    library: Library,
    index: int,
) -> ObjectScene | None:
    """Generate a furnished room in which labeled objects were dropped.

    Args:
        rng: Random number generator, which is advanced.
        settings: The settings of the dataset.
        objects: The labeled meshes.
        library: User meshes, textures and layouts for the room.
        index: Index of the scene in the dataset.

    Returns:
        The scene, or None if the room has no space for the objects. The
        semantic class of an instance is 1 + its index in ``objects.classes``,
        or 0 for the background.
    """
    # An unlabeled built-in mug would contradict the labels of a class "mug".
    excluded = set(filter(None, map(infer_category, objects.classes)))
    room, is_daytime = build_empty_room(rng, library)
    if (workspace := place_workspace(room, excluded)) is None:
        return None
    style = room.style
    workspace, covers = cover_workspace(style, workspace)

    meshes = _sample_meshes(style, objects, index)
    real_size = math.exp(np.mean([math.log(x.size) for x in meshes]))
    object_size = float(np.clip(real_size, *_SIZE_RANGE))
    scale = object_size / real_size
    keep_colors = settings.colors == 'keep'
    entries: list[tuple[TargetMesh | None, Model, DropItem]] = []
    spread = style.sample_uniform(0.25, 0.9)
    for mesh in meshes:
        model = build_target_model(mesh, mesh.size * scale, style, keep_colors)
        rotation = _sample_target_rotation(style, mesh, settings.upright)
        item = DropItem(model.get_vertices(), rotation, spread)
        entries.append((mesh, model, item))
    for _ in range(style.sample_integer(0, 2)):
        model = build_large_distractor(style, excluded)
        entries.append((None, model, DropItem(model.get_vertices(), None, 1)))
    distractors = _sample_distractors(
        style, workspace, meshes if keep_colors else (), object_size, excluded
    )
    # Some distractors come early, so that they stand between the targets.
    for position, distractor in enumerate(distractors):
        entries.insert(3 * position + 1, (None, *distractor))

    targets, labeled, unlabeled = [], [], []
    bodies = drop_items(style, workspace, [item for _, _, item in entries])
    for position, body in bodies.items():
        source, model, _ = entries[position]
        instance = model.create_instance(body.rotation, body.position)
        if source is None:
            unlabeled.append(instance)
            continue
        size = source.size * scale
        targets.append(Target(source, size, body.rotation, body.position))
        semantic = 1 + objects.classes.index(source.class_name)
        labeled.append(
            replace(
                instance, semantic=semantic, spacing_factor=_OBJECT_SPACING
            )
        )
    if not targets:
        return None

    scatter_models(room, workspace, [model for model, _ in distractors])
    scene = furnish_room(room, is_daytime, has_clutter=False)
    shell_count = len(room.instances)
    background = [*scene.instances[:shell_count]] + [
        x
        for x in scene.instances[shell_count:]
        if x.name not in objects.classes
        and infer_category(x.name) not in excluded
    ]
    instances = (
        *labeled,
        *_set_spacing([*workspace.table, *covers], _SURFACE_SPACING),
        *_set_spacing(unlabeled, _OBJECT_SPACING),
        *_set_spacing(background, _BACKGROUND_SPACING),
    )
    lights = sample_lights(style, scene, workspace.pose.position)
    scene = replace(scene, instances=instances, lights=lights)
    return ObjectScene(scene, targets, scale, object_size)
