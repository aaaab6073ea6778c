"""Generates the shard of a scene with labeled objects."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from mmsynssl.store import ShardStore, encode_view
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.objects.annotations import annotate_frame
from mmsynssl.synthesis.objects.builder import ObjectScene, build_object_scene
from mmsynssl.synthesis.objects.cameras import Camera, sample_camera
from mmsynssl.synthesis.objects.library import ObjectLibrary
from mmsynssl.synthesis.objects.lighting import sample_light_gains
from mmsynssl.synthesis.rendering import Frame, Renderer, apply_camera_response
from mmsynssl.synthesis.rendering.camera import CAMERA_PARAMETER_COUNT
from mmsynssl.synthesis.sampling import create_scene_rng
from mmsynssl.synthesis.settings import OBJECT_QUALITIES, ObjectSettings
from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import PathLike

_MAX_ATTEMPTS = 20
# Meshes are simplified to one triangle for this many pixels of the image.
_PIXELS_PER_TRIANGLE, _MIN_TRIANGLE_LIMIT = 8, 5000
# The range of the camera's exposure parameter; a room has 0 to 1.
_EXPOSURE_RANGE = -1.0, 1.2
_BLUR_PROBABILITY = 0.5
_BLUR_STD_RANGE = 0.35, 0.8  # pixels
_COMPRESSION_LEVEL = 1


def _capture_image(rng: np.random.Generator, frame: Frame) -> np.ndarray:
    """Apply a random lens blur and camera response to the radiance."""
    radiance = frame.radiance
    if rng.random() < _BLUR_PROBABILITY:
        std = rng.uniform(*_BLUR_STD_RANGE)
        radiance = cv2.GaussianBlur(radiance, (3, 3), std)
    parameters = rng.random(CAMERA_PARAMETER_COUNT)
    parameters[0] = rng.uniform(*_EXPOSURE_RANGE)
    return apply_camera_response(radiance, parameters, rng)


class ObjectSceneGenerator:
    """Generates the scenes of a dataset of labeled objects.

    Args:
        settings: The settings of the dataset.
    """

    def __init__(self, settings: ObjectSettings) -> None:
        self._settings = settings
        self._library = Library(
            settings.assets, settings.textures, settings.layouts
        )
        limit = settings.size[0] * settings.size[1] // _PIXELS_PER_TRIANGLE
        self._objects = ObjectLibrary(
            settings.objects, max(limit, _MIN_TRIANGLE_LIMIT)
        )

    def prepare_scene(
        self, index: int
    ) -> tuple[ObjectScene, Renderer, list[Camera]]:
        """Build a scene and sample its cameras.

        Args:
            index: Index of the scene in the dataset.

        Returns:
            The scene, its renderer and its cameras.

        Raises:
            UserError: If no sampled room has space for the cameras.
        """
        settings = self._settings
        quality = OBJECT_QUALITIES[settings.quality]
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            rng = create_scene_rng(settings.seed, index, attempt)
            scene = build_object_scene(
                rng, settings, self._objects, self._library, index
            )
            if scene is None:
                continue
            renderer = Renderer(scene.scene, quality, settings.glossy)
            centers = np.array(
                [
                    x.transform_points(x.mesh.vertices.mean(0))
                    for x in scene.targets
                ]
            )
            cameras: list[Camera] = []
            while camera := sample_camera(
                *(rng, settings, scene.scene, renderer.tracer),
                *(centers, scene.object_size),
            ):
                cameras.append(camera)
                if len(cameras) == settings.views:
                    return scene, renderer, cameras
        raise UserError(
            f'None of the {_MAX_ATTEMPTS} rooms sampled for scene {index} has '
            'space for the objects and cameras. Widen the intervals of '
            'distance and pitch, or use larger layouts.'
        )

    def _render_row(
        self,
        rng: np.random.Generator,
        scene: ObjectScene,
        renderer: Renderer,
        camera: Camera,
    ) -> dict[str, Any]:
        renderer.set_light_gains(
            sample_light_gains(rng, len(scene.scene.lights))
        )
        frame = renderer.render_frame(*camera, self._settings.size)
        pose = frame.pose.copy()
        pose[:3, 3] /= scene.scale
        view = replace(frame.to_view(_capture_image(rng, frame)), pose=pose)
        row = encode_view(view, compression_level=_COMPRESSION_LEVEL)
        # Depth has steps of 1 mm in the scene, so tiny parts get finer ones.
        row['depth_unit'] /= scene.scale
        return row | annotate_frame(frame, scene)

    def write_scene(self, store_root: PathLike, index: int) -> int:
        """Render a scene into a store, unless its shard exists.

        Args:
            store_root: Directory of an existing store.
            index: Index of the scene in the dataset.

        Returns:
            The size of the shard in bytes.
        """
        store = ShardStore(store_root)
        path = store.get_shard_path(index, self._settings.views)
        # A concurrent job may have written it since this job started.
        if not path.exists():
            scene, renderer, cameras = self.prepare_scene(index)
            rng = create_scene_rng(self._settings.seed, index, 0)
            rows = [self._render_row(rng, scene, renderer, x) for x in cameras]
            metadata = dict(
                room_type=scene.scene.room_type,
                instances=[x.name for x in scene.scene.instances],
                meshes=[x.mesh.name for x in scene.targets],
            )
            store.write(index, rows, metadata)
        return path.stat().st_size
