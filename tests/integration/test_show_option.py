"""``mmsynssl test --show``."""

from unittest import mock

import pytest
from matplotlib.figure import Figure

from mmsynssl.cli import main
from tests.helpers.runs import PAPER_CONFIG, SMALL_OPTIONS, format_cfg_options


def run_test_with_show(pretrained, work_dir):
    argv = 'test', PAPER_CONFIG, pretrained, '--work-dir', work_dir, '--show'
    main(
        [
            *map(str, argv),
            '--wait-time=0.01',
            *format_cfg_options(SMALL_OPTIONS),
        ]
    )


def test_show_opens_window_for_each_sample(pretrained, small_config, tmp_path):
    images = []

    def record_image(figure):
        images.append(figure.axes[0].images[0].get_array())

    with (
        mock.patch('matplotlib.get_backend', return_value='TkAgg'),
        mock.patch.object(Figure, 'show', record_image),
    ):
        run_test_with_show(pretrained, tmp_path)
    assert len(images) == 3 and all(image.std() > 10 for image in images)


def test_show_without_display_is_rejected(pretrained, small_config, tmp_path):
    with (
        mock.patch('matplotlib.get_backend', return_value='agg'),
        pytest.raises(SystemExit, match='Use --show-dir'),
    ):
        run_test_with_show(pretrained, tmp_path)
