"""The score table and the contact sheets of a sim-to-real run."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.registry import DATASETS
from PIL import Image

from mmsynssl.apis.inference import Inferencer
from mmsynssl.utils.images import read_image
from mmsynssl.visualization import Table, draw_contact_sheet
from mmsynssl.visualization.predictions import ClassStyle, draw_overlay
from mmsynssl.workflows.selftrain.labeled_data import iterate_leaf_datasets

#: The names of the two sets of images that score a stage.
REAL, RENDERED = 'real', 'rendered'

_SET_TITLES = {REAL: 'Real images', RENDERED: 'Held-out renders'}
_METRIC_TITLES = {
    'bbox_mAP_50': 'AP50',
    'bbox_mAP': 'AP',
    'segm_mAP_50': 'mask AP50',
    'segm_mAP': 'mask AP',
}
_IMAGE_COUNT, _TILE_WIDTH = 12, 512
_VIEW_COUNT, _VIEW_COLUMN_COUNT, _VIEW_WIDTH = 12, 3, 384

#: The metrics of each stage on each set of images.
Scores = Mapping[str, Mapping[str, Mapping[str, float]]]


def build_table(scores: Scores, classes: Sequence[str], note: str) -> Table:
    """Build a table in percent, with a column for each stage.

    Args:
        scores: The output of ``CocoMetric``, by stage and set of images.
        classes: The class names.
        note: The text below the table.
    """
    class_titles = {f'{name}_precision': f'AP of {name}' for name in classes}
    rows = []
    for set_name, set_title in _SET_TITLES.items():
        columns = [x[set_name] for x in scores.values() if set_name in x]
        titles = _METRIC_TITLES | (class_titles if set_name == REAL else {})
        for key, title in titles.items() if columns else ():
            # CocoMetric reports no metric if a model detects nothing at all.
            values = [column.get(f'coco/{key}', 0) for column in columns]
            is_reported = key.startswith('bbox_mAP') or any(
                f'coco/{key}' in column for column in columns
            )
            if is_reported:
                cells = [f'{100 * value:.1f}' for value in values]
                rows.append([f'{set_title}: {title}', *cells])
    return Table('Scores in percent', ['Metric', *scores], rows, note)


def is_worse_on_real_images(scores: Scores, stage: str, other: str) -> bool:
    """Return whether ``stage`` ran, and has a lower AP50 than ``other``."""

    def get_ap50(name: str) -> float:
        return scores[name][REAL].get('coco/bbox_mAP_50', 0)

    return stage in scores and get_ap50(stage) < get_ap50(other)


def _select_evenly(count: int, limit: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, limit), dtype=int).tolist()


def load_real_images(paths: Sequence[str]) -> list[np.ndarray]:
    """Read evenly spaced images, reduced to the size of a contact sheet."""
    indices = _select_evenly(len(paths), _IMAGE_COUNT)
    return [read_image(paths[i], min_size=2 * _TILE_WIDTH) for i in indices]


def load_rendered_views(config: Config) -> list[dict[str, Any]]:
    """Return test views, each with its RGB ``img`` and ``instances``."""
    options = next(iterate_leaf_datasets(config.test_dataloader.dataset))
    pipeline = [dict(type='LoadImageFromFile')]
    dataset = DATASETS.build(dict(copy.deepcopy(options), pipeline=pipeline))
    views = [dataset[i] for i in _select_evenly(len(dataset), _VIEW_COUNT)]
    return [dict(view, img=view['img'][..., ::-1].copy()) for view in views]


def draw_rendered_views(
    views: Sequence[Mapping[str, Any]], classes: Sequence[str]
) -> Image.Image:
    """Draw the result of ``load_rendered_views`` with its true boxes."""
    tiles = []
    for view in views:
        instances = [x for x in view['instances'] if not x['ignore_flag']]
        labels = dict(
            boxes=np.reshape([x['bbox'] for x in instances], (-1, 4)),
            labels=np.array([x['bbox_label'] for x in instances], int),
            scores=np.ones(len(instances)),
        )
        tiles.append(draw_overlay(view['img'], labels, ClassStyle(classes)))
    # The keys are the column titles, which are blank here.
    rows: Any = [
        {' ' * i: x for i, x in enumerate(tiles[start:][:_VIEW_COLUMN_COUNT])}
        for start in range(0, len(tiles), _VIEW_COLUMN_COUNT)
    ]
    return draw_contact_sheet(rows, _VIEW_WIDTH)


def draw_detections(
    images: Sequence[np.ndarray], checkpoints: Mapping[str, Path]
) -> Image.Image:
    """Draw a row for each RGB image, with a column for each checkpoint."""
    rows: list[dict[str, Any]] = [{} for _ in images]
    for name, checkpoint in checkpoints.items():
        inferencer = Inferencer(checkpoint)
        style = ClassStyle(inferencer.classes)
        for row, image in zip(rows, images):
            row[name] = draw_overlay(image, inferencer(image), style)
    return draw_contact_sheet(rows, _TILE_WIDTH)
