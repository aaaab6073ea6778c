"""``mmsynssl predict``: masks, overlays, boxes, point clouds and videos."""

import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trimesh
from PIL import ExifTags, Image

from mmsynssl.apis import Inferencer
from mmsynssl.apis.video import read_video_frames
from mmsynssl.cli import main
from mmsynssl.utils.images import find_images, read_label_map
from mmsynssl.visualization.predictions import (
    ClassStyle,
    build_mask_image,
    draw_overlay,
)
from tests.helpers import checkpoints
from tests.helpers.dense_data import generate_image, write_image
from tests.helpers.videos import write_video

IMAGE = generate_image(0, (64, 48))


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / 'images/a.png', IMAGE)


def predict(arguments, out='out'):
    main(['predict', *arguments.split(), '--out', out])


def list_names(directory):
    return sorted(path.name for path in directory.glob('[!.]*'))


def test_mask_has_indices_and_palette_and_is_no_input(tmp_path):
    expected = Inferencer(checkpoints.write_segmentor('seg.pth'))(IMAGE)['seg']
    predict('seg.pth images', 'images')
    mask = Image.open('images/a.seg.png')
    np.testing.assert_array_equal(mask, expected)
    colors = np.array(checkpoints.PALETTE)[expected]
    np.testing.assert_array_equal(mask.convert('RGB'), colors)
    names = list_names(tmp_path / 'images')
    assert 'a.overlay.jpg' in names and find_images('images') == ['a.png']
    predict(' '.join(['seg.pth', *(f'images/{x}' for x in names)]), 'images')
    assert list_names(tmp_path / 'images') == names


@pytest.mark.parametrize('class_count', [2, 300])
def test_mask_reads_back_as_indices(class_count):
    labels = np.arange(class_count, dtype=np.int32)[None]
    style = ClassStyle(palette=[[0, 0, 0], [255, 255, 255]])
    build_mask_image(labels, style).save('mask.png')
    np.testing.assert_array_equal(read_label_map('mask.png'), labels)


def test_user_mask_is_not_overwritten(tmp_path):
    write_image(tmp_path / 'out/a.seg.png', IMAGE)
    checkpoints.write_segmentor('seg.pth')
    with pytest.raises(SystemExit, match='a.seg.png exists'):
        predict('seg.pth images')
    np.testing.assert_array_equal(Image.open('out/a.seg.png'), IMAGE)


def test_overlay_shows_present_classes_and_confident_boxes():
    style = ClassStyle(checkpoints.CLASSES, checkpoints.PALETTE)
    image, labels = np.zeros((64, 64, 3), np.uint8), np.zeros((64, 64), 'i4')
    labels[:, 32:] = 2
    overlay = draw_overlay(image, dict(seg=labels), style)
    assert overlay[9, [9, 500]].tolist() == [[120, 0, 0], [0, 0, 120]]
    is_listed = (overlay[:, 512:, None] == style.palette).all(3).any((0, 1))
    assert is_listed.tolist() == [True, False, True]
    detections = dict(
        boxes=np.array([[8, 16, 40, 48], [50, 8, 60, 60]]),
        labels=np.array([1, 2]),
        scores=np.array([0.9, 0.1]),
    )
    overlay = draw_overlay(image, detections, style)
    assert np.flatnonzero(overlay[300].any(1)).tolist() == [64, 65, 319, 320]
    assert overlay[300, 64].tolist() == [0, 200, 0]


def test_each_model_replaces_the_files_of_the_last(tmp_path):
    checkpoints.write_segmentor('model.pth')
    predict('model.pth images')
    for write, name in [
        (checkpoints.write_detector, 'a.detections.json'),
        (checkpoints.write_classifier, 'a.classification.json'),
    ]:
        expected = Inferencer(write('model.pth'))(IMAGE)
        predict('model.pth images')
        names = [name, 'a.overlay.jpg', 'a.prediction.png']
        assert list_names(tmp_path / 'out') == names
        document = json.loads((tmp_path / 'out' / name).read_text())
        for key, values in expected.items():
            np.testing.assert_array_equal(document[key], values)
        assert document['names'] == [
            checkpoints.CLASSES[label] for label in expected['labels']
        ]


def test_point_cloud_follows_the_field_of_view(tmp_path):
    def read_focal_length(stem='a'):
        x, _, z = trimesh.load(f'out/{stem}.ply').vertices.T
        np.testing.assert_array_equal(z, np.load(f'out/{stem}.depth.npy').flat)
        return -31.5 * z[0] / x[0]

    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    Image.fromarray(IMAGE).save('images/b.jpg', exif=exif)
    checkpoints.write_segmentor('depth.pth', 'depth')
    predict('depth.pth images')
    predict('depth.pth images --point-cloud')
    assert read_focal_length() == pytest.approx(32 * 3**0.5)
    assert read_focal_length('b') == pytest.approx(26 * 80 / 43.267, 1e-4)
    predict('depth.pth images --point-cloud --fov 90')
    predict('depth.pth images')
    assert list(map(read_focal_length, 'ab')) == pytest.approx([32, 32])

    with pytest.raises(SystemExit, match='--fov is nan'):
        predict('depth.pth images --point-cloud --fov nan')
    checkpoints.write_segmentor('seg.pth')
    with pytest.raises(SystemExit, match='needs a depth model'):
        predict('seg.pth images --point-cloud')
    assert (tmp_path / 'out/a.ply').exists()


def test_video_is_predicted_resumed_and_replaced(tmp_path):
    inferencer = Inferencer(checkpoints.write_segmentor('seg.pth'))
    write_video('clip.avi', 3)
    first_frame = next(read_video_frames('clip.avi'))
    assert np.abs(first_frame - IMAGE.astype(int)).mean() < 10
    predict('seg.pth clip.avi')
    paths = [tmp_path / f'out/clip.frames/{i:06d}.seg.npy' for i in range(3)]
    first_time = paths[0].stat().st_mtime_ns
    paths[1].unlink()
    predict('seg.pth clip.avi')
    assert paths[0].stat().st_mtime_ns == first_time
    predictions = inferencer.predict_video('clip.avi')
    for path, prediction in zip(paths, predictions, strict=True):
        np.testing.assert_array_equal(np.load(path), prediction['seg'])

    write_video('clip.avi', 2)
    predict('seg.pth clip.avi')
    assert not paths[2].exists()
    video = cv2.VideoCapture('out/clip.prediction.mp4')
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 2
    assert video.get(cv2.CAP_PROP_FPS) == 12


def test_failing_videos_do_not_stop_other_inputs(tmp_path, monkeypatch):
    checkpoints.write_segmentor('seg.pth')
    write_video('long.avi', 3)
    (tmp_path / 'broken.mp4').write_text('not a video')
    usage = SimpleNamespace(free=1000)
    monkeypatch.setattr(shutil, 'disk_usage', lambda path: usage)
    message = r'(?s)1 of 3.*video broken.mp4.*frames of long.avi need'
    with pytest.raises(SystemExit, match=message):
        predict('seg.pth broken.mp4 long.avi images')
    assert (tmp_path / 'out/a.seg.png').exists()
