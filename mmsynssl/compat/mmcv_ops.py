"""A stub for ``mmcv._ext``, which mmdet and mmseg import unconditionally.

mmcv-lite has no compiled operators, and those of mmcv load only with the torch
and CUDA versions that they were built for. NMS, RoIAlign and RoIPool then come
from torchvision; any other operator raises when it is called.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from mmsynssl.utils import UserError

if TYPE_CHECKING:
    from torch import Tensor

_EXTENSION_NAME = 'mmcv._ext'


class _ExtensionStub(ModuleType):
    """Replaces ``mmcv._ext``.

    Args:
        load_error: Why the installed extension failed to load, if one exists.
    """

    def __init__(self, load_error: str | None) -> None:
        super().__init__(_EXTENSION_NAME)
        self.__spec__ = importlib.machinery.ModuleSpec(_EXTENSION_NAME, None)
        self.load_error = load_error

    def reject_operator(self, operator: str) -> NoReturn:
        """Raise the error for an ``operator`` that torchvision lacks."""
        fix = 'replace mmcv-lite with mmcv 2.1.0.'
        if self.load_error:
            fix = (
                'rebuild mmcv 2.1.0 for this torch. The installed build does '
                f'not load: {self.load_error}'
            )
        raise UserError(
            f'The operator {operator} needs compiled mmcv. Without it there '
            'are only NMS, RoIAlign and RoIPool: choose a model that uses '
            f'those, or {fix}'
        )

    @staticmethod
    def nms(
        boxes: 'Tensor', scores: 'Tensor', iou_threshold: float, offset: int
    ) -> 'Tensor':
        from torchvision.ops import nms

        boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
        return nms(boxes, scores.float(), iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):
            raise AttributeError(name)
        return lambda *args, **kwargs: self.reject_operator(name)


def install_extension_stub(mmcv: Any) -> None:
    """Provide ``mmcv._ext`` if it is absent or fails to load."""
    load_error = None
    if importlib.util.find_spec(_EXTENSION_NAME) is not None:
        # The extension links against the libraries that torch loads.
        importlib.import_module('torch')
        try:
            importlib.import_module(_EXTENSION_NAME)
            return
        except (ImportError, OSError, RuntimeError) as error:
            load_error = str(error)
    mmcv._ext = sys.modules[_EXTENSION_NAME] = _ExtensionStub(load_error)


def get_extension_error() -> str | None:
    """Return why an installed ``mmcv._ext`` failed to load, if it did."""
    extension = importlib.import_module(_EXTENSION_NAME)
    return getattr(extension, 'load_error', None)


def patch_roi_align(module: Any) -> None:
    """Make ``mmcv.ops.RoIAlign`` call torchvision if the stub is in use."""

    def roi_align(
        input: 'Tensor',
        rois: 'Tensor',
        output_size: int | tuple[int, int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        pool_mode: str = 'avg',
        aligned: bool = True,
    ) -> 'Tensor':
        from torchvision import ops

        if pool_mode != 'avg':
            module.ext_module.reject_operator(
                f'roi_align with pool_mode={pool_mode!r}'
            )
        return ops.roi_align(
            input, rois, output_size, spatial_scale, sampling_ratio, aligned
        )

    if isinstance(module.ext_module, _ExtensionStub):
        module.roi_align = roi_align


def patch_roi_pool(module: Any) -> None:
    """Make ``mmcv.ops.RoIPool`` call torchvision if the stub is in use."""
    if isinstance(module.ext_module, _ExtensionStub):
        from torchvision.ops import roi_pool

        module.roi_pool = roi_pool
