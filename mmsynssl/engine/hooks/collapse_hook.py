"""Detection of feature collapse during training."""

from functools import partial
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmsynssl.engine.loops import unwrap_model
from mmsynssl.registry import HOOKS

_MONITORED_MODULES = 'backbone', 'contrastive_head'
_MAX_IMAGE_COUNT = 32


def compute_relative_std(features: Tensor) -> float:
    """Compute the std of features across images, relative to their RMS.

    Args:
        features: A tensor of shape (N, ...). At most 32 images are used.

    Returns:
        0 if all images have the same features, and about 1 for noise.
    """
    x = features.detach()[:_MAX_IMAGE_COUNT].flatten(1).float()
    mean_square = x.square().mean().clamp(min=1e-30)
    return float((x.var(0, correction=0).mean() / mean_square).sqrt())


@HOOKS.register_module()
class CollapseHook(Hook):
    """Warns if the backbone or the contrastive head gives constant features.

    It reads the outputs of a training step, and adds no forward pass. The
    runner registers this hook unless the config does.

    Args:
        interval: The number of iterations between checks.
        threshold: The warning is logged when the features' standard deviation
            across images, divided by their RMS, falls below this value.
    """

    def __init__(self, interval: int = 100, threshold: float = 0.01) -> None:
        self.interval, self.threshold = interval, threshold
        self._handles: list[Any] = []
        self._relative_stds: dict[str, float] = {}
        self._collapsed: set[str] = set()

    def before_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        if runner.rank or not self.every_n_train_iters(runner, self.interval):
            return
        model = unwrap_model(runner.model)
        self._handles = [
            module.register_forward_hook(partial(self._measure_output, name))
            for name in _MONITORED_MODULES
            if (module := getattr(model, name, None)) is not None
        ]

    def _measure_output(
        self, name: str, module: Any, inputs: Any, output: Any
    ) -> None:
        last = output[-1] if isinstance(output, tuple | list) else output
        if isinstance(last, Tensor) and last.requires_grad and len(last) > 1:
            self._relative_stds[name] = compute_relative_std(last)

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        while self._handles:
            self._handles.pop().remove()
        while self._relative_stds:
            name, value = self._relative_stds.popitem()
            if value >= self.threshold:
                self._collapsed.discard(name)
            elif name not in self._collapsed:
                self._collapsed.add(name)
                runner.logger.warning(
                    f'Feature collapse at step {runner.iter + 1}: across '
                    f'images, the std of the {name} output is {value:.2%} of '
                    'its RMS. Lower the learning rate, and inspect the data '
                    'with `mmsynssl browse`.'
                )
