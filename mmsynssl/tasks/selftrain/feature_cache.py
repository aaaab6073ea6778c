"""A cache for the features of a frozen backbone during training."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmsynssl.engine.loops import unwrap_model
from mmsynssl.registry import HOOKS
from mmsynssl.utils import UserError


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Runs a frozen backbone once for each distinct training input.

    Inputs are identified by their content, so the hook saves time only if the
    training pipeline repeats them, as one without random crops or color
    changes does. The features are kept in host memory.

    Args:
        max_bytes: The size of the cache in each process. Features that do not
            fit are computed again each time.
    """

    def __init__(self, max_bytes: int = 2**31) -> None:
        self.free_bytes = max_bytes
        self._cache: dict[tuple, list[Tensor]] = {}
        self._backbone: Any = None

    def _get_features(self, image: Tensor) -> Sequence[Tensor]:
        """Return the 1 x C x h x w outputs for a 1 x 3 x H x W image."""
        content = image.cpu().contiguous().numpy()
        key = image.shape, hashlib.sha256(content.data).digest()
        if key in self._cache:
            return [x.to(image.device) for x in self._cache[key]]
        # Rounding depends on the batch size. A fixed size of one makes a
        # resumed run, whose cache is empty, equal an uninterrupted one.
        features = type(self._backbone).forward(self._backbone, image)
        size = sum(x.nbytes for x in features)
        if size <= self.free_bytes:
            self.free_bytes -= size
            self._cache[key] = [x.cpu() for x in features]
        return features

    def _forward(self, images: Tensor) -> tuple[Tensor, ...]:
        self._backbone.eval()  # dropout or BatchNorm would make features vary
        features = map(self._get_features, images.split(1))
        return tuple(torch.cat(stage) for stage in zip(*features))

    def before_train(self, runner: Runner) -> None:
        self._backbone = unwrap_model(runner.model).backbone
        if any(p.requires_grad for p in self._backbone.parameters()):
            raise UserError(
                'FeatureCacheHook needs a backbone without trainable '
                "parameters. Set model.backbone.frozen_stages='all', or "
                'remove the hook.'
            )

    def before_train_iter(self, runner: Runner, *args: Any, **_: Any) -> None:
        self._backbone.forward = self._forward

    def after_train_iter(self, runner: Runner, *args: Any, **_: Any) -> None:
        del self._backbone.forward  # validation images are not cached
