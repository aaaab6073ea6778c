"""Visualization of predicted normals."""

import os
from collections.abc import Sequence
from itertools import product

import numpy as np
from mmengine.runner import Runner
from mmseg.engine import SegVisualizationHook
from mmseg.structures import SegDataSample

from mmsynssl.registry import HOOKS
from mmsynssl.tasks.sample_drawing import read_sample_image
from mmsynssl.visualization import colorize_map


@HOOKS.register_module()
class NormalVisualizationHook(SegVisualizationHook):
    """Draw the image, its ground truth and its predicted normals in a row.

    The arguments and the output directory are those of mmseg's
    ``SegVisualizationHook``.
    """

    tasks: tuple[str, ...] = ('normal',)

    def _after_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: dict,
        outputs: Sequence[SegDataSample],
        mode: str = 'val',
    ) -> None:
        is_due = self.every_n_inner_iters(batch_idx, self.interval)
        if mode == 'train' or not (self.draw and is_due):
            return
        for sample, inputs in zip(outputs, data_batch['inputs']):
            tiles = [read_sample_image(sample, inputs)]
            for task, prefix in product(self.tasks, ('gt', 'pred')):
                if (field := sample.get(f'{prefix}_{task}_map')) is not None:
                    values = field.data.permute(1, 2, 0).squeeze(2)
                    tiles.append(colorize_map(task, values.cpu().numpy()))
            visualization = np.hstack(tiles)
            name = f'{mode}_{os.path.basename(sample.img_path)}'
            if self.show:
                self._visualizer.show(visualization, name, self.wait_time)
            else:
                self._visualizer.add_image(name, visualization, runner.iter)
