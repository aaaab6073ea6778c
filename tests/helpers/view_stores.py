"""Tiny sources of views: stores like the renderer's, and plain directories."""

import json

import numpy as np
from PIL import Image

from mmsynssl.geometry import View
from mmsynssl.store import ShardStore, encode_view
from tests.helpers import scenes

SIZE = 32, 24


def write_rendered_store(root, scene_count, seed=0, categories=('wall',)):
    """Write a store whose instances cycle through ``categories``."""
    store = ShardStore.create(root, 'views', dict(paired=True, seed=seed))
    matrix = scenes.compute_scenenet_intrinsics(*SIZE)
    for scene in range(scene_count):
        pose = scenes.compute_pose(*scenes.sample_camera(scene, seed))
        maps = scenes.trace_maps(matrix, pose, SIZE)
        del maps['length']
        semantic = np.zeros(SIZE[::-1], np.uint8)
        view = View(**maps, semantic=semantic, intrinsics=matrix, pose=pose)
        count = max(scenes.BALL_ID, len(categories))
        metadata = dict(instances=np.resize(categories, count).tolist())
        store.write(scene, [encode_view(view)] * 2, metadata)
    return root


def write_plain_scenes(root, names):
    """Write a scene of one frame for each name, which seeds its image."""
    for name in names:
        rng = np.random.default_rng(list(name.encode()))
        for modality, values in dict(
            images=rng.integers(256, size=(8, 8, 3), dtype=np.uint8),
            depth=np.full((8, 8), 2000, np.uint16),
            instances=np.ones((8, 8), np.uint8),
        ).items():
            (root / name / modality).mkdir(parents=True)
            Image.fromarray(values).save(root / name / modality / '0.png')
    (root / 'camera.json').write_text(
        json.dumps(dict(fov=60, depth_unit='mm'))
    )
    return root
