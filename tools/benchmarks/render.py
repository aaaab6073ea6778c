"""Views per CPU-second of the scene engine and of Blender Cycles.

Both render the same rooms, cameras, lights, materials and bounces. The engine
renders every view, and its time includes setup, baking and labels. Cycles
renders some of the views with denoising at doubling sample counts. Its time is
interpolated at the PSNR of the engine, against a converged Cycles image.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmsynssl.geometry import compute_intrinsics
from mmsynssl.synthesis.rendering import Renderer, Tracer
from mmsynssl.synthesis.scene import Scene
from mmsynssl.synthesis.scene_generator import SceneGenerator
from mmsynssl.synthesis.settings import (
    FIELD_OF_VIEW,
    QUALITIES,
    RenderSettings,
)
from mmsynssl.utils import UserError, atomic_write, get_cache_path, write_json

SIZE = 320, 240
QUALITY = QUALITIES['standard']
VIEW_COUNTS = 100, 10
REFERENCE_SAMPLES = 192
SAMPLE_COUNTS = 1, 2, 4, 8, 16, 32, 64
CYCLES_SCRIPT = Path(__file__).with_name('render_cycles.py')


def export_scene(scene: Scene, glossy: bool) -> dict[str, np.ndarray]:
    """Convert a scene to the arrays that ``render_cycles.py`` reads."""
    meshes = [mesh for x in scene.instances for mesh in x.meshes]
    materials = list(dict.fromkeys(mesh.material for mesh in meshes))
    textures = {id(m.texture): m.texture for m in materials}
    textures.pop(id(None), None)
    texture_indices = {key: index for index, key in enumerate(textures)}
    vertices = np.concatenate([mesh.vertices for mesh in meshes])
    uv = np.concatenate([mesh.uv for mesh in meshes]).astype(np.float32)
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    faces = np.concatenate([m.faces + s for m, s in zip(meshes, starts)])
    spec = dict(
        size=SIZE,
        fov=FIELD_OF_VIEW,
        bounces=QUALITY.bounces,
        images=len(textures),
        lights=[vars(light) for light in scene.lights],
        materials=[
            vars(m)
            | dict(
                texture=texture_indices.get(id(m.texture)),
                specular=m.specular * glossy,
            )
            for m in materials
        ],
    )
    return dict(
        spec=np.array(json.dumps(spec, default=lambda x: x.tolist())),
        vertices=vertices,
        faces=faces,
        uv=uv,
        normals=Tracer(scene).corner_normals[:-1],
        material=np.repeat(
            [materials.index(mesh.material) for mesh in meshes],
            [len(mesh.faces) for mesh in meshes],
        ).astype(np.int32),
        **{f'texture{i}': x for i, x in enumerate(textures.values())},
    )


class CyclesProcess:
    """A Blender process that holds one scene.

    Args:
        python: Path of an interpreter that has ``bpy``.
        scene: The scene.
        glossy: Whether materials keep their specular coats.
    """

    def __init__(self, python: str, scene: Scene, glossy: bool) -> None:
        arrays = export_scene(scene, glossy)
        digest = hashlib.sha256(CYCLES_SCRIPT.read_bytes())
        for array in arrays.values():
            digest.update(array.tobytes())
        self._key = digest.hexdigest()
        self._directory = tempfile.TemporaryDirectory()
        path = Path(self._directory.name, 'scene.npz')
        np.savez(path, **arrays)
        self._process = subprocess.Popen(
            [python, CYCLES_SCRIPT, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def __enter__(self) -> 'CyclesProcess':
        return self

    def __exit__(self, *error: object) -> None:
        with self._directory, self._process:
            self._process.kill()

    def render_view(
        self, pose: np.ndarray, samples: int, seed: int = 0
    ) -> tuple[np.ndarray, float]:
        """Return the denoised radiance and the CPU-seconds."""
        out = f'{self._directory.name}/view.npy'
        request = dict(pose=pose.tolist(), samples=samples, seed=seed, out=out)
        self._process.stdin.write(json.dumps(request).encode() + b'\n')
        if not (response := self._process.stdout.readline()):
            raise UserError(
                'Blender exited early. Install requirements/benchmarks.txt '
                'for Python 3.11, and pass it as --blender-python.'
            )
        return np.load(out), float(response)

    def get_reference(self, pose: np.ndarray) -> np.ndarray:
        """Return a cached converged image, with an independent seed."""
        key = self._key, pose.tolist(), REFERENCE_SAMPLES
        path = get_cache_path('cycles', key).with_suffix('.npy')
        if not path.exists():
            with atomic_write(path) as temporary_path:
                np.save(
                    temporary_path,
                    self.render_view(pose, REFERENCE_SAMPLES, 1)[0],
                )
        return np.load(path)


def to_srgb(radiance: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Convert to sRGB, with the median of ``reference`` as middle gray."""
    linear = np.clip(radiance * 0.18 / np.median(reference.mean(2)), 0, 1)
    curve = 1.055 * linear ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, 12.92 * linear, curve)


def compute_mean_psnr(
    images: Sequence[np.ndarray], references: Sequence[np.ndarray]
) -> float:
    """Return the mean PSNR of the images, measured in sRGB."""
    errors = [
        np.mean(
            (to_srgb(image, reference) - to_srgb(reference, reference)) ** 2
        )
        for image, reference in zip(images, references)
    ]
    return float(np.mean(-10 * np.log10(errors)))


def time_engine(
    scene: Scene, glossy: bool, poses: np.ndarray
) -> tuple[list[np.ndarray], float]:
    """Return the radiance of all views, and the CPU-seconds with setup."""
    intrinsics = compute_intrinsics(SIZE, FIELD_OF_VIEW)
    start = time.process_time()
    renderer = Renderer(scene, QUALITY, glossy)
    images = [
        renderer.render_frame(intrinsics, x, SIZE).radiance for x in poses
    ]
    return images, time.process_time() - start


def compare_room(
    python: str, scene: Scene, pairs: np.ndarray, glossy: bool, scored: int
) -> dict[str, Any]:
    """Measure the PSNR and time of both renderers at ``VIEW_COUNTS``."""
    # The smaller set is every tenth pair, and holds the scored views.
    subset = np.arange(5, len(pairs), 10)
    scored_pairs = subset[
        (2 * np.arange(scored) + 1) * len(subset) // (2 * scored)
    ]
    poses = pairs[scored_pairs, 0]
    results: dict[str, Any] = dict(room_type=scene.room_type)
    with CyclesProcess(python, scene, glossy) as cycles:
        # The first image also builds the BVH, which later ones reuse.
        cold, warm = (cycles.render_view(poses[0], 1)[1] for _ in range(2))
        references = [cycles.get_reference(pose) for pose in poses]
        engine = {}
        for views, selected in zip(
            VIEW_COUNTS, (np.arange(len(pairs)), subset)
        ):
            images, seconds = time_engine(
                scene, glossy, pairs[selected].reshape(-1, 4, 4)
            )
            images = [
                images[2 * i] for i in selected.searchsorted(scored_pairs)
            ]
            engine[views] = compute_mean_psnr(images, references), seconds
        measurements = []
        for samples in SAMPLE_COUNTS:
            images, times = zip(
                *(cycles.render_view(x, samples) for x in poses)
            )
            psnr = compute_mean_psnr(images, references)
            measurements.append((samples, psnr, float(np.mean(times))))
            if psnr >= max(engine.values())[0]:
                break
    _, psnrs, times = zip(*measurements)
    for views, (psnr, seconds) in engine.items():
        view_seconds = np.exp(np.interp(psnr, psnrs, np.log(times)))
        peer = float(cold - warm + views * view_seconds)
        results[f'{views}_views'] = dict(psnr=psnr, ours=seconds, peer=peer)
    return results | dict(cycles_samples_psnr_seconds=measurements)


def summarize_rooms(
    rooms: list[dict[str, Any]], views: int
) -> dict[str, float]:
    """Return the views per CPU-second over all rooms, and the mean PSNR."""
    rows = [room[f'{views}_views'] for room in rooms]
    rates = {
        renderer: views * len(rows) / sum(row[renderer] for row in rows)
        for renderer in ('ours', 'peer')
    }
    return rates | dict(psnr=float(np.mean([row['psnr'] for row in rows])))


def measure_rows(
    blender_python: str = sys.executable,
    rooms: int = 5,
    seed: int = 2021,
    scored: int = 1,
) -> dict[str, dict[str, Any]]:
    """Measure the rows ``render`` and ``render_glossy`` of the speed table.

    Each has ``ours`` and ``peer`` in views per CPU-second at 100 views a
    room, their ``psnr``, the same under ``ten_views``, and its ``rooms``.
    """
    generator = SceneGenerator(RenderSettings(VIEW_COUNTS[0] // 2, SIZE, seed))
    details: dict[str, list] = dict(render=[], render_glossy=[])
    for index in range(rooms):
        scene, _, cameras = generator.prepare_scene(index)
        pairs = np.array([pair.poses for pair in cameras])
        if index == 0:  # numba compiles, or loads its cache
            time_engine(scene, True, pairs[0])
        for name, glossy in zip(details, (False, True)):
            room = compare_room(blender_python, scene, pairs, glossy, scored)
            details[name].append(room)
            print(name, index, json.dumps(room), file=sys.stderr, flush=True)
    return {
        name: summarize_rooms(rows, VIEW_COUNTS[0])
        | dict(ten_views=summarize_rooms(rows, VIEW_COUNTS[1]), rooms=rows)
        for name, rows in details.items()
    }


def main() -> None:
    """Print the table, and save its details."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        '--blender-python',
        default=sys.executable,
        help='an interpreter that has bpy',
    )
    add('--rooms', type=int, default=5, choices=range(1, 101), metavar='N')
    add('--seed', type=int, default=2021)
    add(
        '--scored',
        type=int,
        default=1,
        choices=range(1, 6),
        help='views of each room that Cycles renders',
    )
    add('--out', default='work_dirs/render_speed.json')
    args = parser.parse_args()
    try:
        rows = measure_rows(
            args.blender_python, args.rooms, args.seed, args.scored
        )
    except UserError as error:
        sys.exit(str(error))
    write_json(args.out, rows)
    for name, row in rows.items():
        for views, rates in zip(VIEW_COUNTS, (row, row['ten_views'])):
            print(
                f'{name}, {views} views a room, {rates["psnr"]:.1f} dB: '
                f'{rates["ours"]:.1f} views per CPU-second against '
                f'{rates["peer"]:.3f}, {rates["ours"] / rates["peer"]:.0f}x'
            )


if __name__ == '__main__':
    main()
