"""Views per CPU-second of ``mmsynssl render --objects``.

The time covers all that a worker does: reading the meshes, building scenes,
physics, lighting, labels, encoding and writing. It omits only the imports and
the loading of compiled kernels. The baseline renders the first scenes of the
same dataset with the quality settings of rooms.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import trimesh

from mmsynssl.store import ShardStore
from mmsynssl.synthesis.objects.generator import ObjectSceneGenerator
from mmsynssl.synthesis.rendering.tracer import limit_embree_threads
from mmsynssl.synthesis.settings import (
    OBJECT_QUALITIES,
    QUALITIES,
    ObjectSettings,
)
from mmsynssl.synthesis.textures.pool import get_texture
from mmsynssl.utils import write_json

BASELINE_SCENES = 2


def write_meshes(root: Path) -> Path:
    """Write four bumpy, vertex-colored meshes of 20,480 triangles each."""
    rng = np.random.default_rng(0)
    root.mkdir()
    for index, radius in enumerate((40, 50, 80, 90)):
        mesh = trimesh.creation.icosphere(5)
        waves = np.sin(mesh.vertices @ rng.normal(0, 3, (3, 3)))
        radii = radius * (1 + 0.12 * waves.sum(1, keepdims=True))
        mesh.vertices = mesh.vertices * radii * (1, 0.8, 0.6)
        mesh.visual.vertex_colors = np.uint8(128 + 100 * waves)
        mesh.export(root / f'part_{index}.ply')
    return root


def time_scenes(settings: ObjectSettings, count: int) -> list[float]:
    """Return the CPU-seconds of each scene of a worker with empty caches."""
    get_texture.cache_clear()
    times = [time.process_time()]
    generator = ObjectSceneGenerator(settings)
    with tempfile.TemporaryDirectory() as out:
        ShardStore.create(out, 'views', {})
        for index in range(count):
            generator.write_scene(out, index)
            times.append(time.process_time())
    return np.diff(times).tolist()


def main() -> None:
    """Print the rates, and save them."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--objects', help='a directory of meshes; by default generated ones')
    add('--scenes', type=int, default=8)
    add('--views', type=int, default=ObjectSettings.views)
    add('--out', default='work_dirs/render_objects_speed.json')
    args = parser.parse_args()
    limit_embree_threads()
    with tempfile.TemporaryDirectory() as directory:
        objects = args.objects or write_meshes(Path(directory, 'meshes'))
        settings = ObjectSettings(objects, args.views)
        # numba compiles, or loads its cache.
        for quality in 'standard', 'high':
            time_scenes(replace(settings, views=1, quality=quality), 1)
        ours = time_scenes(settings, args.scenes)
        with mock.patch.dict(OBJECT_QUALITIES, QUALITIES):
            peer = time_scenes(settings, min(args.scenes, BASELINE_SCENES))
    rate = args.views * len(ours) / sum(ours)
    # The ratio compares the scenes that both sides rendered.
    row = dict(ours=rate, peer=rate * sum(ours[: len(peer)]) / sum(peer))
    write_json(args.out, row | dict(details=dict(seconds=ours, peer=peer)))
    print(json.dumps(row))


if __name__ == '__main__':
    main()
