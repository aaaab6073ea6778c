"""The score table and the prediction sheet of a self-training run."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS
from PIL import Image

from mmsynssl.engine.distributed import print_on_main_process
from mmsynssl.evaluation.bootstrap import (
    compute_class_ious,
    compute_gain_interval,
)
from mmsynssl.tasks.pixelnet.targets import Target
from mmsynssl.tasks.sample_drawing import read_sample_image
from mmsynssl.tasks.selftrain.labeler import (
    build_frozen_model,
    get_task_target,
)
from mmsynssl.visualization import Table, colorize_map, draw_contact_sheet
from mmsynssl.workflows.results import CLASS_TABLE_FILE, write_results
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec

_SHEET_ROW_COUNT = 6


@dataclass(frozen=True)
class StageResult:
    """A finished stage.

    Attributes:
        config: The config that builds and tests its model.
        checkpoint: Its last checkpoint, or the control's best one.
        scores: Its test metrics.
        areas: With an ``IoUMetric``, the N x 2 x C intersections and unions of
            each test image and class.
        classes: The class names of the test set.
        kept_fraction: For a student, the fraction of pseudo-labels kept.
        step_count: For the control, its number of iterations or epochs.
    """

    config: Config
    checkpoint: Path
    scores: dict[str, Any]
    areas: np.ndarray | None = None
    classes: Sequence[str] = ()
    kept_fraction: float | None = None
    step_count: int | None = None


def format_kept_fraction(stage_name: str, fraction: float) -> str:
    """Return the sentence that reports a student's fraction of labels."""
    return f'{100 * fraction:.3g}% of the labels for {stage_name} are kept.'


def _format_score(value: Any) -> str:
    if isinstance(value, float):
        return f'{value:.3f}' if abs(value) < 10 else f'{value:.2f}'
    return str(value)


def _format_iou(value: float, sign: str = '') -> str:
    return '' if np.isnan(value) else f'{value:{sign}.1f}'


def get_final_stage(results: Mapping[str, StageResult]) -> str:
    """Return the name of the last stage that used the unlabeled images."""
    return [name for name in results if name != 'control'][-1]


def compare_with_control(
    results: Mapping[str, StageResult], metric: str, task: str
) -> dict[str, Any]:
    """Compare the final stage with the control.

    Args:
        results: The stages by name.
        metric: A score of segmentation, or an error of another task.
        task: The task of the models.

    Returns:
        The ``stage``, the ``metric``, its ``gain`` (positive if the stage is
        better), the 95% ``interval`` of a gain in mIoU or else ``None``, and
        the ``checkpoint`` of the better of the two.
    """
    name = get_final_stage(results)
    final, control = results[name], results['control']
    gain = final.scores[metric] - control.scores[metric]
    interval = None
    if task != 'seg':
        gain = -gain
    elif metric.endswith('mIoU') and not (
        final.areas is None or control.areas is None
    ):
        interval = compute_gain_interval(final.areas, control.areas)
    return dict(
        stage=name,
        metric=metric,
        gain=gain,
        interval=interval,
        checkpoint=str((final if gain > 0 else control).checkpoint),
    )


def format_comparison(comparison: Mapping[str, Any]) -> str:
    """Answer whether the unlabeled images helped, and name the checkpoint."""
    text = (
        f'The gain of {comparison["stage"]} over control is '
        f'{comparison["gain"]:+.3g} in {comparison["metric"]}'
    )
    if comparison['interval'] is not None:
        low, high = comparison['interval']
        verdict = (
            'The test set does not show an effect of the unlabeled images'
        )
        if low > 0:
            verdict = 'The unlabeled images helped'
        elif high < 0:
            verdict = 'Training on the labels alone is better'
        text += (
            f' (95% bootstrap interval over test images: {low:+.3g} to '
            f'{high:+.3g}). {verdict}'
        )
    return f'{text}. Use the checkpoint {comparison["checkpoint"]}'


def build_table(results: Mapping[str, StageResult], summary: str) -> Table:
    """Build the table of the test scores.

    Args:
        results: The stages by name; each becomes a column.
        summary: The first sentences of the table's note.

    Returns:
        A table with one row for each metric.
    """
    scores = [result.scores for result in results.values()]
    metrics = dict.fromkeys(name for column in scores for name in column)
    notes = [
        summary,
        *(
            format_kept_fraction(name, result.kept_fraction)
            for name, result in results.items()
            if result.kept_fraction is not None
        ),
    ]
    return Table(
        'Self-training, on the test set',
        ['Metric', *results],
        [
            [name, *(_format_score(column.get(name, '')) for column in scores)]
            for name in metrics
        ],
        ' '.join(notes),
    )


def build_class_table(results: Mapping[str, StageResult]) -> Table | None:
    """Build the table of IoU by class, or ``None`` without areas."""
    ious = {
        name: compute_class_ious(result.areas)
        for name, result in results.items()
        if result.areas is not None
    }
    if not ious:
        return None
    cells = {name: [*map(_format_iou, x)] for name, x in ious.items()}
    if {'control', get_final_stage(results)} <= ious.keys():
        gains = ious[get_final_stage(results)] - ious['control']
        cells['Gain'] = [_format_iou(gain, '+') for gain in gains]
    return Table(
        'IoU by class (%)',
        ['Class', *cells],
        list(
            map(list, zip(results[next(iter(ious))].classes, *cells.values()))
        ),
    )


def _draw_field(sample: Any, field: str, target: Target) -> np.ndarray:
    """Colorize a C x H x W field of a data sample; void pixels are black."""
    values = sample.get(field).data.permute(1, 2, 0).squeeze(2).cpu().numpy()
    if target.task == 'seg':
        values = np.where(values == target.void, 0, values.astype(int) + 1)
    return colorize_map(target.task, values)


@torch.no_grad()
def draw_predictions(results: Mapping[str, StageResult]) -> Image.Image:
    """Draw test images, their labels, and the prediction of each stage."""
    rows: dict[str, dict[str, np.ndarray]] = {}
    for name, result in results.items():
        model = build_frozen_model(result.config.model, result.checkpoint)
        target = get_task_target(model)
        if target.task == 'geometry':  # normals show the most detail
            target = Target('normal')
        dataset_config = copy.deepcopy(result.config.test_dataloader.dataset)
        dataset = DATASETS.build(dataset_config)
        count = min(_SHEET_ROW_COUNT, len(dataset))
        for index in np.linspace(0, len(dataset) - 1, count, dtype=int):
            item = dataset[int(index)]
            (sample,) = model.test_step(pseudo_collate([item]))
            row = rows.setdefault(sample.img_path, {})
            if not row:
                row['image'] = read_sample_image(sample, item['inputs'])
                if target.field in sample:
                    row['label'] = _draw_field(sample, target.field, target)
            row[name] = _draw_field(sample, target.prediction_field, target)
    # A stage with its own test set has predictions for other images.
    complete = [row for row in rows.values() if row.keys() >= results.keys()]
    return draw_contact_sheet(complete or [next(iter(rows.values()))])


def _describe_control(control: StageResult, spec: SelfTrainingSpec) -> str:
    unit = 'epochs' if control.config.train_cfg.get('max_epochs') else 'steps'
    return (
        "The control is the student's network on the labeled data alone, "
        f'with {100 * spec.control_length:.0f}% of the compute of all other '
        f'stages ({control.step_count:,} {unit}). It is scored at its best '
        f'checkpoint, {control.checkpoint.name}.'
    )


def write_run_results(
    work_dir: Path,
    results: Mapping[str, StageResult],
    spec: SelfTrainingSpec,
    task: str,
    image_summary: str,
) -> None:
    """Write and print the tables, and write the predictions and the report.

    Args:
        work_dir: The work directory of the run.
        results: The stages by name.
        spec: The value of the ``selftrain`` key.
        task: The task of the models.
        image_summary: Sentences on the unlabeled images.
    """
    notes, comparison = [image_summary], None
    if 'control' in results:
        comparison = compare_with_control(results, spec.metric, task)
        notes.insert(0, _describe_control(results['control'], spec))
    elif {'teacher_ft', 'student_ft'} <= results.keys():
        notes.insert(
            0, 'Compare student_ft with teacher_ft: they are fine-tuned alike.'
        )
    table = build_table(results, ' '.join(notes))
    if class_table := build_class_table(results):
        class_table.save(work_dir / CLASS_TABLE_FILE)
        print_on_main_process(class_table)
    if comparison:
        table.note = f'{format_comparison(comparison)}\n{table.note}'
    predictions = draw_predictions(results)
    write_results(work_dir, table, comparison, predictions=predictions)
    print_on_main_process(table)
