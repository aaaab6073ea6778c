"""Names and files of the released version, which every later one supports.

The files in ``tests/data/version_1`` were written by commit acd216d. Never
generate them again.
"""

import json

import torch

from mmsynssl.apis import load_encoder, load_model
from tests.helpers.registries import get_registered_parameters
from tests.helpers.runs import ROOT

VERSION_1 = ROOT / 'tests/data/version_1'


def test_registered_names_keep_their_parameters():
    actual = get_registered_parameters()
    released = json.loads((VERSION_1 / 'registries.json').read_text())
    for name, expected in released.items():
        assert set(expected) <= set(actual[name]), name


def test_version_1_checkpoint_gives_the_released_outputs():
    checkpoint = VERSION_1 / 'checkpoint.pth'
    images = torch.linspace(0, 1, 3 * 33 * 33).view(1, 3, 33, 33)
    with torch.no_grad():
        actual = load_model(checkpoint).predict_maps(images, (4, 4))
        actual['features'] = load_encoder(checkpoint)(images)[-1]
    torch.testing.assert_close(actual, torch.load(VERSION_1 / 'outputs.pth'))
