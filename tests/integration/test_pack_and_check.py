"""Each source is written from the analytic room in its own conventions."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from mmsynssl.cli import main
from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.datasets.sources import hypersim, open_source
from mmsynssl.geometry import View, compute_angular_error, ray_length_to_z
from mmsynssl.geometry.conventions import diagnose_conventions
from mmsynssl.store import ShardStore
from tests.helpers import scenes

SIZE = 128, 96
MATRIX = np.array([[110.0, 0, 60], [0, 105, 50], [0, 0, 1]])
CAMERA = dict(fx=110, fy=105, cx=60, cy=50, depth_unit='mm')
TO_Z_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
TO_OPENGL = np.diag([1.0, -1, -1, 1])
SAMPLES = Path(os.environ.get('MMSYNSSL_DATA', 'data'), 'samples')


def run_command(*argv):
    main(list(map(str, argv)))


def trace_frame(scene, number, matrix=MATRIX):
    pose = scenes.compute_pose(*scenes.sample_camera(scene, number))
    return dict(scenes.trace_maps(matrix, pose, SIZE), pose=pose)


def assert_packs_to(source, expected, matrix=MATRIX):
    """Pack, and compare the first scene's last view with ``expected``."""
    store_root = source.with_name('packed')
    run_command('pack', source, store_root, '--workers', 1)
    run_command('check', store_root, '--all')
    packed = open_source(store_root)
    view = packed.read(0, packed.counts[0] - 1)
    assert view.intrinsics == pytest.approx(matrix, abs=1e-3)
    assert view.pose == pytest.approx(expected['pose'], abs=1e-4)
    assert view.depth == pytest.approx(expected['depth'], abs=0.004)
    assert (
        np.percentile(
            compute_angular_error(view.normal, expected['normal']), 90
        )
        < 2
    )
    pairs = np.stack([view.instance.ravel(), expected['instance'].ravel()])
    assert np.unique(pairs, axis=1).shape[1] == len(np.unique(pairs[0]))
    assert len(np.unique(pairs[0])) == len(np.unique(pairs[1]))
    return view


def write_directories(
    root, camera=CAMERA, depth='depth', axes=None, names='ab'
):
    for scene, name in enumerate(names):
        for number in 9, 10:
            maps = trace_frame(scene, number)
            files = {
                'Images': maps['img'],
                'depth': (maps[depth] * 1000).round().astype(np.uint16),
                'instances': (maps['instance'][..., None] * [30, 7, 1]).astype(
                    'u1'
                ),
            }
            if axes is not None:
                levels = (maps['normal'] @ axes + 1) * 127.5
                files['normals'] = levels.round().astype(np.uint8)
            for modality, values in files.items():
                (root / name / modality).mkdir(parents=True, exist_ok=True)
                Image.fromarray(values).save(
                    root / name / modality / f'{number}.PNG'
                )
    poses = {str(n): trace_frame(0, n)['pose'].tolist() for n in (9, 10)}
    text = json.dumps({**camera, 'poses': poses}, indent=1)
    (root / 'camera.json').write_text(text, 'utf-8-sig', newline='\r\n')
    return root


def test_plain_directories_pack_to_known_geometry(tmp_path):
    camera = {**CAMERA, 'Depth_Kind': 'Ray', 'normal_axes': 'up right back'}
    axes = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, -1]])
    root = write_directories(tmp_path / 'in', camera, 'length', axes)
    (root / 'a/Images/._9.PNG').touch()
    view = assert_packs_to(root, trace_frame(0, 10))
    assert abs(view.img - trace_frame(0, 10)['img'].astype(int)).mean() < 3


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(depth='length'), 'is ray length'),
        (dict(depth='length', axes=np.eye(3)), 'is ray length'),
        (dict(camera={**CAMERA, 'depth_kind': 'ray'}), 'is z but'),
        (dict(camera={**CAMERA, 'depth_unit': 1}), 'millimet'),
        (
            dict(axes=np.diag([-1, 1, 1])),
            'flipped x axis.*"left down forward"',
        ),
        (dict(axes=np.diag([1, -1, -1])), 'flipped y and z.*"right up back"'),
        (dict(axes=-np.eye(3)), 'away from the camera'),
        (dict(axes=np.roll(np.eye(3), 1, 1)), 'swapped.*"forward right down"'),
    ],
)
def test_wrong_convention_is_reported(tmp_path, options, message):
    root = write_directories(tmp_path / 'in', **options)
    with pytest.raises(SystemExit, match=f'(?s)1 problem.*{message}'):
        run_command('check', root)
    with pytest.raises(SystemExit, match=message):
        run_command('pack', root, tmp_path / 'out')
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize(
    'camera, message',
    [
        (dict(fx=110), 'state the unit'),
        (
            dict(fx=110, depth_units='mm'),
            "'depth_units' is not a key; try depth_unit",
        ),
        (dict(fx=np.inf, depth_unit='mm'), 'fx cannot be inf'),
        (dict(fov=1.05, depth_unit='mm'), 'fov is in degrees'),
        (dict(fx='110,5', depth_unit='mm'), "fx cannot be '110,5'"),
    ],
)
def test_invalid_camera_file_is_reported(tmp_path, camera, message):
    with pytest.raises(SystemExit, match=f'camera.json.*{message}'):
        run_command('check', write_directories(tmp_path, camera))


def test_noisy_depth_passes_check(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for file in write_directories(tmp_path).glob('*/depth/*'):
        depth = np.asarray(Image.open(file)) * rng.normal(1, 0.01, (96, 128))
        Image.fromarray(depth.astype(np.uint16)).save(file)
    run_command('check', tmp_path)
    assert 'No problems' in capsys.readouterr().out


def test_frame_without_depth_is_reported(tmp_path):
    (write_directories(tmp_path) / 'b/depth/9.PNG').unlink()
    with pytest.raises(SystemExit, match='b/Images/9.PNG has no depth'):
        run_command('check', tmp_path)


def test_repacking_writes_only_changed_scenes(tmp_path):
    root, store_root = (
        write_directories(tmp_path / 'in', names='bc'),
        tmp_path / 'out',
    )
    run_command('pack', root, store_root, '--size', '64x48')
    kept = store_root / 'shards/00000000-2.arrow'
    before = kept.stat().st_mtime_ns
    shutil.copytree(root / 'b', root / 'a')
    (root / 'c/camera.json').write_text(json.dumps({**CAMERA, 'fx': 120}))
    run_command('pack', root, store_root, '--size', '64x48')
    assert kept.stat().st_mtime_ns == before
    assert ShardStore(store_root).read_metadata(2, 2)['scene'] == 'a'
    assert open_source(store_root).read(1, 0).intrinsics[0, 0] == 60


def test_scenenet_packs_to_the_same_pairs(pretraining_data, tmp_path):
    run_command('pack', pretraining_data / 'scenenet', tmp_path / 'out')
    for split in 'train', 'val':
        original, packed = (
            SyntheticViewDataset(root, split=split, test_mode=True)[2]
            for root in (pretraining_data / 'scenenet', tmp_path / 'out')
        )
        for name, values in original.items():
            error = np.radians(1) if name == 'normal' else 0.001
            assert np.allclose(packed[name], values, rtol=0, atol=error)


@pytest.mark.parametrize('modality', ['depth', 'distance'])
def test_blenderproc_packs_to_known_geometry(tmp_path, modality):
    maps = trace_frame(0, 0)
    camera = dict(
        cam_K=(MATRIX - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]).tolist(),
        cam2world_matrix=(TO_Z_UP @ maps['pose'] @ TO_OPENGL).tolist(),
    )
    values = maps['depth' if modality == 'depth' else 'length'].copy()
    values[0, 0], maps['depth'][0, 0] = 1e10, 0
    (tmp_path / 'in').mkdir()
    with h5py.File(tmp_path / 'in/0.hdf5', 'w') as file:
        file.update({modality: values, 'colors': maps['img']})
        file['instance_segmaps'] = maps['instance'].astype(np.int64)
        if modality == 'depth':
            file.update(camera)
        else:
            file['campose'] = np.bytes_(json.dumps([camera]))
    assert_packs_to(tmp_path / 'in', maps)


def test_hypersim_with_tilted_lens_packs_to_known_geometry(tmp_path):
    maps = trace_frame(0, 3)
    cos, sin = np.cos(0.1), np.sin(0.1)
    # From our camera frame to Hypersim's, whose z axis is tilted.
    tilt = TO_OPENGL[:3, :3] @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]]
    from_uv = (
        tilt @ np.linalg.inv(MATRIX) @ [[64, 0, 64], [0, -48, 48], [0, 0, 1]]
    )
    world = TO_Z_UP @ maps['pose']
    ball = maps['instance'] == scenes.BALL_ID
    geometry = 'images/scene_cam_01_geometry_hdf5/frame.0003'
    keyframes = '_detail/cam_01/camera_keyframe'
    for name, values in {
        f'{geometry}.depth_meters': maps['length'].astype('f2'),
        f'{geometry}.normal_cam': (maps['normal'] @ tilt.T).astype('f2'),
        f'{geometry}.semantic': np.where(ball, 5, 1).astype('i2'),
        f'{geometry}.semantic_instance': np.where(ball, 1, -1).astype('i2'),
        f'{geometry}.render_entity_id': maps['instance'].astype('i2'),
        'images/scene_cam_01_final_hdf5/frame.0003.color': np.full(
            (96, 128, 3), 7.0
        ),
        f'{keyframes}_orientations': [world[:3, :3] @ tilt.T] * 4,
        f'{keyframes}_positions': np.outer([0, 0, 0, 100], world[:3, 3]),
    }.items():
        path = tmp_path / f'in/ai_001_001/{name}.hdf5'
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, 'w') as file:
            file['dataset'] = values
    columns = [f'M_cam_from_uv_{i}{j}' for i in range(3) for j in range(3)]
    (tmp_path / 'in' / hypersim.CAMERA_TABLE).write_text(
        ','.join(['scene_name', 'settings_units_info_meters_scale', *columns])
        + '\r\nai_001_001,0.01,'
        + ','.join(map(str, from_uv.ravel()))
    )
    view = assert_packs_to(tmp_path / 'in', maps)
    assert (view.img == 204).all()
    assert (view.semantic == np.where(ball, 4, 12)).all()  # chair and wall


@pytest.mark.skipif(not SAMPLES.is_dir(), reason='needs the sample data')
def test_real_hypersim_frame_has_level_floor():
    from mmsynssl.geometry import ABSENT, compute_normals

    source = open_source(SAMPLES / 'hypersim')
    file = source.frames[0][0]
    length = hypersim.convert_to_meters(hypersim.read_hdf5(file)['dataset'])
    matrix, pose, _ = source._read_camera(file, (1024, 768))
    depth = ray_length_to_z(length, matrix)
    normal = compute_normals(depth, matrix, step=16)
    world = normal[normal.any(2)] @ pose[:3, :3].T
    up = world[world[:, 1] > 0.95].mean(0)
    assert (
        compute_angular_error(up / np.linalg.norm(up), np.array([0, 1, 0]))
        < 0.5
    )
    img = np.zeros((768, 1024, 3), np.uint8)
    for values, count in (depth, 0), (length, 1):
        view = View(img, values, normal, ABSENT, ABSENT, matrix, pose)
        assert len(diagnose_conventions([view]).errors) == count


def test_check_reports_damaged_shard(tmp_path):
    run_command('pack', write_directories(tmp_path / 'in'), tmp_path / 'out')
    (tmp_path / 'out/shards/00000001-2.arrow').write_text('cut')
    with pytest.raises(SystemExit, match='00000001-2.arrow'):
        run_command('check', tmp_path / 'out')


def test_check_without_source_checks_installation(capsys):
    run_command('check')
    assert capsys.readouterr().out.endswith('No problems found.\n')


def test_camera_file_is_found_above_splits_and_scenes(tmp_path):
    root = tmp_path / 'in'
    write_directories(root / 'Train', names='abc')
    shutil.move(root / 'Train/camera.json', root)
    (root / 'validation').mkdir()
    shutil.move(root / 'Train/c', root / 'validation')
    run_command('pack', root, tmp_path / 'out', '--workers', 1)
    for directory in 'out/train', 'out/val', 'in/Train/a':
        view = open_source(tmp_path / directory).read(0, 0)
        assert view.intrinsics == pytest.approx(MATRIX)


def test_repacking_follows_edited_renamed_and_removed_scenes(tmp_path, capsys):
    root = write_directories(tmp_path / 'in', names='abcd')
    store_root = tmp_path / 'out'
    run_command('pack', root, store_root, '--workers', 1)
    unchanged_shard = store_root / 'shards/00000000-2.arrow'
    mtime = unchanged_shard.stat().st_mtime_ns

    root = root.rename(tmp_path / 'moved')
    Image.new('L', SIZE, 77).save(root / 'b/instances/9.PNG')
    (root / 'c').rename(root / 'e')
    shutil.rmtree(root / 'd')
    run_command('pack', root, store_root, '--workers', 1)
    packed = open_source(store_root)
    assert packed.names == ['a', 'b', 'd', 'e']
    assert unchanged_shard.stat().st_mtime_ns == mtime
    assert (packed.read(1, 0).instance == 77).all()
    assert 'no longer has: d (shards/00000003-2' in capsys.readouterr().err


def test_other_source_does_not_overwrite_store(tmp_path):
    run_command('pack', write_directories(tmp_path / 'a'), tmp_path / 'out')
    other_root = write_directories(tmp_path / 'b', {**CAMERA, 'fx': 111})
    with pytest.raises(SystemExit, match='other settings: source'):
        run_command('pack', other_root, tmp_path / 'out')


@pytest.mark.parametrize('depth_kind', ['z', 'ray'])
def test_ambiguous_depth_marker_is_reported_until_declared(
    tmp_path, depth_kind
):
    camera = {**CAMERA, 'depth_kind': depth_kind}
    key = 'depth' if depth_kind == 'z' else 'length'
    root = write_directories(tmp_path / 'in', camera, key)
    millimeters = np.array(Image.open(root / 'b/depth/9.PNG'))
    millimeters[:20] = 20_000
    Image.fromarray(millimeters).save(root / 'b/depth/9.PNG')
    for argv in ['check', root], ['pack', root, tmp_path / 'out']:
        with pytest.raises(SystemExit, match='20000 mm.*max_depth'):
            run_command(*argv)
    (root / 'camera.json').write_text(json.dumps({**camera, 'max_depth': 20}))
    run_command('check', root, '--all')
    depth = open_source(root).read(1, 0).depth
    assert not depth[:20].any() and depth[20:].all()


def test_check_reports_copied_scene_and_skipped_files(tmp_path, capsys):
    write_directories(tmp_path / 'train')
    write_directories(tmp_path / 'val', names='c')
    for name in 'train/a/depth/11.exr', 'train/a/Images/left/9.png':
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(SystemExit, match=r'1 of the 2 training scenes.*: a\.'):
        run_command('check', tmp_path)
    message = capsys.readouterr().err
    assert 'a/depth/11.exr' in message and 'a/Images/left/9.png' in message
