"""A geometry model receives the same camera through every interface."""

import numpy as np
import pytest
from mmengine.dataset import Compose, pseudo_collate
from PIL import ExifTags, Image

from mmsynssl.apis import Inferencer, predict_files
from mmsynssl.export.exporter import export_checkpoint
from mmsynssl.export.onnx_model import load_session
from mmsynssl.utils import UserError
from tests.helpers import dense_data, geometry_models

IMAGE = dense_data.generate_image(0, (80, 60))


@pytest.fixture(scope='module')
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp('geometry') / 'model.pth'
    return geometry_models.write_model(path, fov=70)


def assert_same_prediction(actual, expected, tolerance=1e-4):
    assert actual.keys() == expected.keys() == {'depth', 'normal'}
    for name, values in expected.items():
        error = np.abs(actual[name] - values).mean() / np.abs(values).mean()
        assert error < tolerance, name


@pytest.mark.parametrize('camera', [{}, dict(fov=100)])
def test_inferencer_matches_the_test_step(checkpoint, camera):
    inferencer = Inferencer(checkpoint)
    pack = dict(type='mmsynssl.PackGeometryInputs')
    item = Compose([geometry_models.RESIZE, pack])(
        dict(camera, img=IMAGE[..., ::-1], ori_shape=(60, 80))
    )
    (sample,) = inferencer.model.test_step(pseudo_collate([item]))
    expected = dict(
        depth=sample.pred_depth_map.data[0].numpy(force=True),
        normal=sample.pred_normal_map.data.movedim(0, 2).numpy(force=True),
    )
    assert_same_prediction(inferencer(IMAGE, **camera), expected)


def test_exif_focal_length_reaches_the_model(checkpoint, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = 'Camera'  # PNG omits empty EXIF data
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 13
    Image.fromarray(IMAGE).save(path := tmp_path / 'a.png', exif=exif)
    inferencer = Inferencer(checkpoint)
    fov = 2 * np.degrees(np.arctan(0.8 * 43.267 / 2 / 13))
    from_file, from_array = inferencer([path, IMAGE])
    assert_same_prediction(from_file, inferencer(IMAGE, fov))
    assert_same_prediction(from_array, inferencer(IMAGE, 70))
    assert not np.allclose(from_file['depth'], from_array['depth'], 0.05)
    with pytest.raises(UserError, match='fov is 1.05'):
        inferencer(IMAGE, 1.05)


def test_another_fov_replaces_only_the_given_images(checkpoint, tmp_path):
    for name in 'ab':
        Image.fromarray(IMAGE).save(tmp_path / f'{name}.png')
    for name, fov in ('a', 40), ('b', 40), ('b', 90):
        predict_files(
            checkpoint, tmp_path / f'{name}.png', tmp_path / 'out', fov=fov
        )
    inferencer = Inferencer(checkpoint)
    for name, fov in ('a', 40), ('b', 90):
        actual = np.load(tmp_path / f'out/{name}.depth.npy')
        np.testing.assert_allclose(actual, inferencer(IMAGE, fov)['depth'])


@pytest.mark.slow
@pytest.mark.extended
def test_onnx_graph_takes_an_optional_fov(checkpoint, tmp_path):
    export_checkpoint(checkpoint, 'onnx', path := tmp_path / 'model.onnx')
    session, inferencer = load_session(path), Inferencer(checkpoint)
    for image, fov in (IMAGE, 100), (IMAGE[:, :33], None):
        inputs = dict(images=np.float32([image.transpose(2, 0, 1) / 255]))
        if fov:
            inputs['fov'] = np.float32([fov])
        (depth,), (normal,) = session.run(['depth', 'normal'], inputs)
        actual = dict(depth=depth, normal=normal)
        assert_same_prediction(actual, inferencer(image, fov), 0.01)
