"""Mixed precision wherever the hardware gains from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine import optim as upstream
from mmengine.device import get_device
from torch import nn

from mmsynssl.registry import OPTIM_WRAPPERS


def get_native_dtype() -> torch.dtype:
    """Select the fastest floating-point type that the device implements.

    Returns:
        bfloat16 if the hardware has it, else float16 on a GPU and float32 on
        a CPU.
    """
    if get_device() == 'cuda':
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 else torch.float16
    # Emulated bfloat16 is several times slower than float32.
    has_bf16 = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bf16 else torch.float32


@OPTIM_WRAPPERS.register_module()
class AmpOptimWrapper(upstream.AmpOptimWrapper):
    """MMEngine's mixed-precision wrapper, extended to CPUs.

    Args:
        loss_scale: ``'dynamic'``, a fixed scale, or the arguments of
            ``GradScaler``. Losses are scaled only in float16.
        dtype: Type of the forward pass. The default is bfloat16 if the
            hardware has it, else float16 on a GPU and float32 on a CPU.
        **kwargs: The arguments of MMEngine's ``OptimWrapper``.
    """

    def __init__(
        self,
        loss_scale: str | float | dict = 'dynamic',
        dtype: str | torch.dtype | None = None,
        **kwargs: Any,
    ) -> None:
        upstream.OptimWrapper.__init__(self, **kwargs)
        dtype = dtype or get_native_dtype()
        self.cast_dtype = (
            getattr(torch, dtype) if isinstance(dtype, str) else dtype
        )
        self._scale_update_param = None
        options = loss_scale if isinstance(loss_scale, dict) else {}
        if isinstance(loss_scale, int | float):
            self._scale_update_param = float(loss_scale)
            options = dict(init_scale=float(loss_scale))
        self.loss_scaler = torch.amp.GradScaler(
            get_device(), enabled=self.cast_dtype == torch.float16, **options
        )

    def load_state_dict(self, state_dict: dict) -> None:
        if not state_dict.get('loss_scaler'):  # saved without scaling
            state_dict.pop('loss_scaler', None)
        super().load_state_dict(state_dict)

    def autocast(self) -> torch.autocast:
        """Return the context that sets the type of forward passes."""
        is_mixed = self.cast_dtype != torch.float32
        dtype = self.cast_dtype if is_mixed else None
        return torch.autocast(get_device(), dtype, enabled=is_mixed)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with upstream.OptimWrapper.optim_context(self, model), self.autocast():
            yield
