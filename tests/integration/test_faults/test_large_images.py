"""``mmsynssl predict`` on a large image under a memory limit."""

from functools import partial

import numpy as np
from PIL import Image

from tests.integration.test_faults import jobs


def test_predict_memory_is_bounded_per_pixel(pretrained, tmp_path):
    """The maps take 20 bytes per pixel; the limit allows 60 in all."""
    width, height = 4000, 3000
    image = Image.effect_noise((40, 30), 60).resize((width, height))
    image.save(tmp_path / 'large.jpg')
    jobs.run_job(
        tmp_path / 'log',
        *('predict', pretrained, tmp_path / 'large.jpg', '--out', tmp_path),
        setups=[partial(jobs.limit_memory, 60 * width * height)],
    )
    normals = np.load(tmp_path / 'large.normal.npy', mmap_mode='r')
    assert normals.shape == (height, width, 3)
    lengths = np.linalg.norm(normals[::97, ::89], axis=2)
    np.testing.assert_allclose(lengths, 1, atol=1e-5)
