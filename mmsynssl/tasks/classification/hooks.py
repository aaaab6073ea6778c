"""Visualization of a classifier's predictions."""

from collections.abc import Sequence
from pathlib import Path

from mmpretrain.engine import VisualizationHook
from mmpretrain.structures import DataSample

from mmsynssl.registry import HOOKS
from mmsynssl.utils.images import read_image


@HOOKS.register_module()
class PhotoVisualizationHook(VisualizationHook):
    """Draw predictions on the uncropped image.

    The arguments are those of mmpretrain's ``VisualizationHook``.
    """

    def _draw_samples(
        self,
        batch_idx: int,
        data_batch: dict,
        data_samples: Sequence[DataSample],
        step: int = 0,
    ) -> None:
        start_index = batch_idx * len(data_samples)
        for index, sample in enumerate(data_samples, start_index):
            if self.enable and index % self.interval == 0:
                self._visualizer.visualize_cls(
                    read_image(sample.img_path),
                    sample,
                    name=Path(sample.img_path).name,
                    step=step,
                    **self.draw_args,
                )
