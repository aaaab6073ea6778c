"""kNN accuracy on labeled images, as an extra validation metric."""

from pathlib import Path
from typing import Any

from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsynssl.engine.loops import unwrap_model
from mmsynssl.evaluation.probes import LabeledImageDirectory, probe_encoder
from mmsynssl.models.layers import eval_mode
from mmsynssl.registry import HOOKS


@HOOKS.register_module()
class KNNHook(Hook):
    """Adds ``knn/<stage>``, top-1 in percent, to validation and test metrics.

    Args:
        folder: A directory with ``train/<class>/`` and ``val/<class>/``. If
            ``None``, the hook does nothing.
        max_train: The maximum number of reference images, sampled evenly.
        max_val: The maximum number of query images, sampled evenly.
    """

    # It must run before the hooks that log the metrics.
    priority = 'HIGHEST'

    def __init__(
        self,
        folder: str | Path | None = None,
        max_train: int = 5000,
        max_val: int = 5000,
    ) -> None:
        self.dataset = None
        if folder is not None:
            self.dataset = LabeledImageDirectory(folder, max_train, max_val)

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        if self.dataset is None:
            return
        results: list[Any] = [None]
        if is_main_process():
            encoder = unwrap_model(runner.model).get_encoder()
            with eval_mode(encoder):
                results[0] = probe_encoder(
                    encoder, self.dataset, encoder.input_size, linear=False
                )
        broadcast_object_list(results)
        for stage, scores in results[0].items():
            metrics[f'knn/{stage}'] = scores['knn']

    def after_test_epoch(self, runner: Runner, metrics: Any = None) -> None:
        self.after_val_epoch(runner, metrics)
