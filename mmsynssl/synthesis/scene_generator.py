"""Generates the shard of a scene: room, camera poses, views and encoding."""

from collections.abc import Iterator

from mmsynssl.geometry import View, compute_intrinsics
from mmsynssl.store import ShardStore, encode_view
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.rendering import Renderer, apply_camera_response
from mmsynssl.synthesis.rendering.camera import CAMERA_PARAMETER_COUNT
from mmsynssl.synthesis.rooms import build_scene
from mmsynssl.synthesis.sampling import create_scene_rng
from mmsynssl.synthesis.scene import Scene
from mmsynssl.synthesis.settings import QUALITIES, RenderSettings
from mmsynssl.synthesis.trajectory import CameraPair, select_camera_pairs
from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import PathLike

_MAX_ATTEMPTS = 20


class SceneGenerator:
    """Generates the scenes of a dataset, each from its own random streams.

    Args:
        settings: The settings of the dataset.
    """

    def __init__(self, settings: RenderSettings) -> None:
        self._settings = settings
        self._library = Library(
            settings.assets, settings.textures, settings.layouts
        )

    def prepare_scene(
        self, index: int
    ) -> tuple[Scene, Renderer, list[CameraPair]]:
        """Build a room and select its cameras.

        A room with too few valid views is replaced with another.

        Args:
            index: Index of the scene in the dataset.

        Returns:
            The scene, its renderer, and its pairs of cameras.

        Raises:
            UserError: If no sampled room has enough valid views.
        """
        settings = self._settings
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            rng = create_scene_rng(settings.seed, index, attempt)
            scene = build_scene(rng, self._library)
            renderer = Renderer(
                scene, QUALITIES[settings.quality], settings.glossy
            )
            pairs = select_camera_pairs(scene, renderer.tracer, settings, rng)
            if pairs is not None:
                return scene, renderer, pairs
        raise UserError(
            f'None of the {_MAX_ATTEMPTS} rooms sampled for scene {index} has '
            f'{settings.pairs} valid view pairs. Reduce max_yaw and '
            'max_pitch, widen the image or the camera settings, or use larger '
            'layouts.'
        )

    def _render_views(
        self, index: int, renderer: Renderer, pairs: list[CameraPair]
    ) -> Iterator[View]:
        size = self._settings.size
        rng = create_scene_rng(self._settings.seed, index, 0)
        for pair in pairs:
            intrinsics = compute_intrinsics(size, pair.fov)
            parameters = rng.random(CAMERA_PARAMETER_COUNT)
            for pose in pair.poses:
                frame = renderer.render_frame(intrinsics, pose, size)
                img = apply_camera_response(frame.radiance, parameters, rng)
                yield frame.to_view(img)

    def write_scene(self, store_root: PathLike, index: int) -> int:
        """Render a scene into a store, unless its shard exists.

        Args:
            store_root: Directory of an existing store.
            index: Index of the scene in the dataset.

        Returns:
            The size of the shard in bytes.
        """
        store = ShardStore(store_root)
        path = store.get_shard_path(index, 2 * self._settings.pairs)
        # A concurrent job may have written it since this job started.
        if not path.exists():
            scene, renderer, pairs = self.prepare_scene(index)
            views = self._render_views(index, renderer, pairs)
            metadata = dict(
                room_type=scene.room_type,
                instances=[instance.name for instance in scene.instances],
            )
            store.write(index, list(map(encode_view, views)), metadata)
        return path.stat().st_size
