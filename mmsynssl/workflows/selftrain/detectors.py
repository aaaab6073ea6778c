"""The stages of self-training for a detector of mmdetection."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config, ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS
from PIL import Image

from mmsynssl.engine.distributed import (
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.tasks.pixelnet.targets import Target
from mmsynssl.tasks.selftrain.labeler import build_frozen_model
from mmsynssl.utils import UserError
from mmsynssl.utils.images import read_image
from mmsynssl.visualization import draw_contact_sheet
from mmsynssl.visualization.predictions import ClassStyle, draw_overlay
from mmsynssl.workflows.pseudo_boxes import (
    add_pseudo_labels,
    count_pseudo_boxes,
)
from mmsynssl.workflows.results import write_results
from mmsynssl.workflows.selftrain.labeled_data import (
    DatasetListing,
    iterate_leaf_datasets,
)
from mmsynssl.workflows.selftrain.plan import Stage
from mmsynssl.workflows.selftrain.results import StageResult, build_table
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from mmsynssl.workflows.selftrain.stages import (
    IMAGE_LIST_FILE,
    SelfTrainingWorkflow,
)

_SUPPORTED_KEYS = (
    *('photos', 'count', 'rounds', 'threshold', 'teacher_checkpoint'),
    *('length', 'teacher', 'student', 'finetune', 'skip'),
    *('labeled_fraction', 'ema_decay'),
)
# At 0, the default of dense tasks, every candidate box would be a label.
_DEFAULT_THRESHOLD = 0.5
_SHEET_ROW_COUNT, _TILE_WIDTH = 6, 384


@torch.no_grad()
def _draw_detections(results: Mapping[str, StageResult]) -> Image.Image:
    """Draw the boxes of each stage on some of the teacher's test images."""
    loader = results['teacher'].config.test_dataloader
    dataset = DATASETS.build(copy.deepcopy(loader.dataset))
    count = min(_SHEET_ROW_COUNT, len(dataset))
    indices = np.linspace(0, len(dataset) - 1, count, dtype=int).tolist()
    rows: list[dict[str, Any]] = [{} for _ in indices]
    for name, result in results.items():
        model = build_frozen_model(result.config.model, result.checkpoint)
        for row, index in zip(rows, indices):
            (sample,) = model.test_step(pseudo_collate([dataset[index]]))
            found = sample.pred_instances.cpu().numpy()
            info = dataset.get_data_info(index)
            row[name] = draw_overlay(
                info['img'][..., ::-1].copy()
                if 'img' in info
                else read_image(info['img_path']),
                dict(
                    boxes=found.bboxes,
                    labels=found.labels,
                    scores=found.scores,
                ),
                ClassStyle(result.classes),
            )
    return draw_contact_sheet(rows, _TILE_WIDTH)


class DetectorSelfTrainingWorkflow(SelfTrainingWorkflow):
    """Self-training in which the teacher's boxes and masks are the labels.

    It takes the arguments of ``SelfTrainingWorkflow``.
    """

    @property
    def _threshold(self) -> float:
        return self.spec.threshold or _DEFAULT_THRESHOLD

    def _list_datasets(self, loader: Any) -> list[DatasetListing]:
        listings = []
        for dataset in iterate_leaf_datasets(loader.dataset) if loader else ():
            if str(dataset['type']).endswith('RenderedDetDataset'):
                # Its views are not files, and listing would decode them all.
                metainfo = DATASETS.build(copy.deepcopy(dataset)).metainfo
                listings.append(DatasetListing([], metainfo))
            else:
                listings += super()._list_datasets(ConfigDict(dataset=dataset))
        return listings

    def _check_models(self) -> Target:
        defaults = SelfTrainingSpec(self.spec.photos)
        for key in (field.name for field in dataclasses.fields(defaults)):
            value = getattr(self.spec, key)
            if key not in _SUPPORTED_KEYS and value != getattr(defaults, key):
                raise UserError(
                    f'selftrain.{key}={value!r} is for dense tasks, not for '
                    'detectors. Remove it.'
                )
        return Target('detection')

    def _build_training_config(
        self, stage: Stage, parent_checkpoint: Path | None
    ) -> Config:
        if stage.role != 'student' or stage.parent is None:
            return super()._build_training_config(stage, parent_checkpoint)
        config, teacher = copy.deepcopy(stage.config), stage.parent.config
        checkpoint = parent_checkpoint and str(parent_checkpoint)
        if self.spec.ema_decay is not None:
            config.load_from = checkpoint
        fraction = self.spec.labeled_fraction
        options = dict(
            teacher=teacher.model,
            teacher_checkpoint=checkpoint,
            threshold=self._threshold,
            ema_decay=self.spec.ema_decay,
        )
        add_pseudo_labels(
            config,
            teacher,
            options,
            (fraction, 1 - fraction) if fraction else None,
            self._list_datasets(config.train_dataloader)[0].metainfo,
        )
        return config

    def _add_image_list(self, config: Config) -> None:
        path = self.work_dir / IMAGE_LIST_FILE
        config.train_dataloader.dataset.photos = str(path)

    def _prepare_labels(self, stage: Stage, config: Config) -> Any:
        assert stage.parent is not None
        counts = run_on_main_process(
            count_pseudo_boxes,
            stage.parent.config,
            config.model.teacher_checkpoint,
            config.train_dataloader.dataset.photos,
            self._threshold,
        )
        print_on_main_process(
            f'The teacher of {stage.name} labels {sum(counts.values()):.2g} '
            'objects in an image.'
        )

    def _write_results(self, results: Mapping[str, StageResult]) -> None:
        table = build_table(results, self._images.format_summary())
        sheet = _draw_detections(results)
        write_results(self.work_dir, table, predictions=sheet)
        print_on_main_process(table)
