"""The content of reports, and their rendering in a browser."""

import html
import json
import os
import re
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.utils import UserError, hash_file
from mmsynssl.visualization import format_mean_std
from mmsynssl.visualization.charts import draw_filters
from mmsynssl.workflows import report
from mmsynssl.workflows.probe import run_probe
from tests.helpers import runs

MARKUP_NAME = '<img src=x onerror=alert(1)> & 猫'
# Appended to a page, this script writes the rendered state into the title.
INSPECTION_SCRIPT = """<script>onload = () => document.title = JSON.stringify({
  images: [...document.images].map(i => [i.alt, i.naturalWidth]),
  sources: [...document.querySelectorAll('[src], [href]')].map(
    e => (e.src || e.href).split(':')[0]),
  headers: [...document.querySelectorAll('th')].map(e => e.textContent),
  overflow: document.documentElement.scrollWidth - innerWidth,
})</script>"""


def copy_run(source, directory, seed, angle, weight=0.7):
    """Copy a run as if it had another seed or recipe, and add a probe."""
    shutil.copytree(source, directory)
    file = find_checkpoint(directory)
    content = torch.load(file)
    content['meta']['seed'] = seed
    content['meta']['settings']['randomness']['seed'] = seed
    content['meta']['settings']['model']['physical_weight'] = weight
    torch.save(content, file)
    (log,) = directory.glob('*/vis_data/scalars.json')
    with log.open('a') as lines:
        print(json.dumps({'normal/mean_angle': angle, 'step': 2}), file=lines)
    scores = dict(conv5=dict(knn=angle + 1, linear=angle + 2))
    result = dict(
        scores=dict(pretrained=scores, random=scores),
        data=dict(folder=MARKUP_NAME),
        protocol='',
        checkpoint_sha256=hash_file(file),
    )
    (directory / 'probe.json').write_text(json.dumps(result))
    return directory


@pytest.fixture(scope='module')
def comparison(pretrained, tmp_path_factory):
    """A report of three runs, and the number of checkpoints that it loaded."""
    root = tmp_path_factory.mktemp('report')
    directories = [
        copy_run(pretrained, root / 'a', 0, 30.0),
        copy_run(pretrained, root / MARKUP_NAME, 0, 50.0, weight=0.5),
        copy_run(pretrained, root / 'b', 1, 34.0),
    ]
    with mock.patch('torch.load', wraps=torch.load) as load:
        main(['report', *map(str, directories), '--out', str(root / 'r.html')])
    return root / 'r.html', load.call_count


def test_seeds_are_pooled_and_recipes_compared(comparison):
    page, load_count = comparison
    text = page.read_text().replace('\xa0', ' ')
    rows = [
        list(map(html.unescape, re.findall('<td>(.*?)</td>', row)))
        for row in re.findall('<tr>(.*?)</tr>', text)
    ]
    assert ['Validation: normal/mean_angle', '32.0 ± 2.8', '50.0'] in rows
    assert [
        f'Probe on {MARKUP_NAME}: conv5, Linear',
        '34.0 ± 2.8',
        '52.0',
    ] in rows
    assert [r for r in rows if r and r[0].startswith('model.')] == [
        ['model.physical_weight', '0.7', '0.5']
    ]
    assert text.count('only a demonstration') == 1
    assert load_count == 3


@pytest.mark.skipif(not shutil.which('chromium'), reason='needs chromium')
def test_browser_renders_report_offline_with_escaped_names(
    comparison, tmp_path
):
    page = tmp_path / 'page.html'
    page.write_text(comparison[0].read_text() + INSPECTION_SCRIPT)
    dom = runs.run_command(
        'chromium',
        *('--headless', '--disable-gpu', '--disable-quic', '--no-first-run'),
        *('--disable-background-networking', '--disable-component-update'),
        *('--disable-sync', '--host-resolver-rules=MAP * ~NOTFOUND'),
        *(['--no-sandbox'] if os.geteuid() == 0 else []),
        f'--user-data-dir={tmp_path / "profile"}',
        *('--window-size=600,900', '--dump-dom', page.as_uri()),
    ).stdout
    state = json.loads(html.unescape(re.search('<title>(.*?)<', dom)[1]))
    images = dict(state['images'])
    assert all(width > 0 for _, width in state['images'])
    for prefix in (
        'Predictions on real images',
        'First-layer filters',
        'Synthetic and real images',
        'Synthetic pairs',
        'loss_normal by step',
    ):
        assert any(name.startswith(prefix) for name in images)
    assert set(state['sources']) == {'data'}
    assert any(header.endswith(MARKUP_NAME) for header in state['headers'])
    assert state['overflow'] <= 0


def test_copied_run_is_not_pooled_and_stale_probe_is_omitted(
    pretrained, tmp_path
):
    first = copy_run(pretrained, tmp_path / 'a', 0, 30.0)
    second = shutil.copytree(first, tmp_path / 'b')
    (second / 'probe.json').write_text('{"checkpoint_sha256": "other"}')
    with (
        mock.patch.object(report, 'write_report') as write,
        mock.patch.object(report.ModelVisualizer, 'draw_checkpoint'),
    ):
        report.generate_report([first, second], tmp_path / 'r.html')
    a, b = write.call_args.args[1]
    assert len(a.scores) == 5
    assert b.scores == {'Validation: normal/mean_angle': [30.0]}
    assert 'of other weights' in b.notes[-1]
    with pytest.raises(UserError, match='holds no log'):
        report.generate_report([tmp_path / 'nowhere'], tmp_path / 'r.html')


@pytest.mark.slow
def test_probe_is_omitted_after_its_images_change(pretrained, tmp_path):
    def collect_run():
        with (
            mock.patch.object(report, 'write_report') as write,
            mock.patch.object(report.ModelVisualizer, 'draw_checkpoint'),
        ):
            report.generate_report([work_dir], tmp_path / 'r.html')
        (run,) = write.call_args.args[1]
        return run, sum(name.startswith('Probe') for name in run.scores)

    work_dir = shutil.copytree(pretrained, tmp_path / 'run')
    for index in range(8):
        split = 'train' if index < 6 else 'val'
        path = tmp_path / f'pets/{split}/{index % 2}/{index}.bmp'
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new('L', (8, 8), 30 * index).save(path)
    for size in 31, 35:
        result = run_probe(work_dir, tmp_path / 'pets', size)
        (work_dir / f'probe{size}.json').write_text(json.dumps(result))
    # Five stages and four columns, for each of the two image sizes.
    assert collect_run()[1] == 5 * 4 * 2

    Image.new('L', (8, 8), 1).save(path)
    run, score_count = collect_run()
    assert score_count == 0 and 'pets changed' in run.notes[-1]
    # Scores are kept where the images are unavailable for comparison.
    (tmp_path / 'pets').rename(tmp_path / 'moved')
    assert collect_run()[1] == 5 * 4 * 2


def test_zero_weight_is_drawn_as_mid_gray():
    weight = torch.tensor([[-4.0, 0], [2, 4]]).expand(2, 1, 2, 2)
    image = np.asarray(draw_filters(weight))
    zoom = len(image) // 4
    assert image[::zoom, ::zoom, 0][1:3, 1:3].tolist() == [
        [0, 127],
        [191, 255],
    ]


@pytest.mark.parametrize(
    'values, text',
    [([0.25], '0.250'), ([1, 2, 3], '2.00 ± 1.00'), ([654.0], '654.0')],
)
def test_format_mean_std(values, text):
    assert format_mean_std(values) == text
