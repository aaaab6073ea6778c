"""Visualization of a model's predictions during testing."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS as ROOT_HOOKS
from mmengine.runner import Runner
from PIL import Image

from mmsynssl.compat.visualizers import capture_images
from mmsynssl.datasets import unpack_views
from mmsynssl.registry import HOOKS
from mmsynssl.utils import UserError
from mmsynssl.visualization import colorize_map, draw_contact_sheet, save_image


class _BaseVisualizationHook(Hook):
    """Saves or shows test samples, each named by its index in the dataset."""

    def __init__(
        self,
        out_dir: str | None = None,
        interval: int = 1,
        wait_time: float | None = None,
    ) -> None:
        self.out_dir, self.interval = out_dir, interval
        self.wait_time = wait_time
        # MMEngine would wait for a window that never opens.
        if wait_time is not None and matplotlib.get_backend().lower() == 'agg':
            raise UserError(
                'Matplotlib has no interactive backend here (no display or no '
                'GUI toolkit), so --show cannot work. Use --show-dir.'
            )

    def _draw_sample(
        self, runner: Runner, batch: Any, index: int, output: Any
    ) -> dict[str, np.ndarray]:
        """Return the RGB images of ``batch[index]``, by file name suffix."""
        raise NotImplementedError

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Sequence[Any] | None = None,
    ) -> None:
        loader = runner.test_dataloader
        offset = batch_idx * loader.batch_sampler.batch_size
        for index, output in enumerate(outputs or ()):
            sample_id = (offset + index) * runner.world_size + runner.rank
            if sample_id % self.interval or sample_id >= len(loader.dataset):
                continue
            images = self._draw_sample(runner, data_batch, index, output)
            for suffix, image in images.items():
                name = f'{sample_id:06d}{suffix}'
                if self.out_dir is not None:
                    path = Path(self.out_dir, f'{name}.png')
                    save_image(path, Image.fromarray(image))
                if self.wait_time is not None:
                    runner.visualizer.show(image, name, self.wait_time)


@HOOKS.register_module()
class PredictionHook(_BaseVisualizationHook):
    """Draws the test predictions of a ``MultiTaskSSL`` model.

    Each pair becomes ``<index>.png``, with one row per view: the image, then
    each task's prediction and ground truth.

    Args:
        out_dir: The directory for the files. If ``None``, none are written.
        interval: Draw every ``interval``-th sample of the dataset.
        wait_time: If set, rank 0 also shows each of its samples in a window
            for this many seconds.

    Raises:
        UserError: If ``wait_time`` is set and no window can be opened.
    """

    def _draw_sample(
        self, runner: Runner, batch: Any, index: int, output: Any
    ) -> dict[str, np.ndarray]:
        images = unpack_views(batch, torch.device('cpu'))[0].split(2)[index]
        rows = []
        for view, image in enumerate((255 * images).round().byte()):
            row = {'image': image.permute(1, 2, 0).numpy()}
            for task in filter(output['pred'].__contains__, output['gt']):
                for key, title in ('pred', task), ('gt', f'true {task}'):
                    values = output[key][task][view].float().cpu().numpy()
                    if values.ndim == 3:
                        values = values.transpose(1, 2, 0)
                    row[title] = colorize_map(task, values)
            rows.append(row)
        return {'': np.asarray(draw_contact_sheet(rows))}


@HOOKS.register_module()
class DrawingHook(_BaseVisualizationHook):
    """Draws test samples with another library's visualization hook.

    The files are ``<index>_<image stem>.png``, from every rank. On their own,
    those hooks differ in how they count intervals and where they write.

    Args:
        hook: The config of a hook that calls ``Visualizer.add_image``.
        **options: ``out_dir``, ``interval`` and ``wait_time``, as in
            ``PredictionHook``.
    """

    def __init__(self, hook: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        scope = hook.get('_scope_')
        with ROOT_HOOKS.switch_scope_and_registry(scope) as registry:
            parameters = inspect.signature(
                registry.get(hook['type'])
            ).parameters
        # mmpretrain's flag is `enable`; mmseg's and mmdet's is `draw`.
        flag = 'enable' if 'enable' in parameters else 'draw'
        self.hook = ROOT_HOOKS.build({**hook, flag: True, 'interval': 1})

    def _draw_sample(
        self, runner: Runner, batch: Any, index: int, output: Any
    ) -> dict[str, np.ndarray]:
        sample = {k: v[index : index + 1] for k, v in batch.items()}
        with capture_images(runner.visualizer) as images:
            runner.visualizer.dataset_meta = runner.test_evaluator.dataset_meta
            self.hook.after_test_iter(runner, 0, sample, [output])
        stem = Path(output.get('img_path') or 'sample').stem
        return {f'_{stem}': images[-1]} if images else {}
