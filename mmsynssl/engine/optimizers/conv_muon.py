"""The Muon optimizer for convolutional networks."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from mmsynssl.registry import OPTIMIZERS


def _orthogonalize_eigh(matrix: Tensor) -> Tensor:
    eigenvalues, basis = torch.linalg.eigh(matrix @ matrix.T)
    eps = 1e-5 * eigenvalues[-1] + 1e-30
    scales = (eigenvalues.clamp(min=0) + eps).rsqrt()
    return (basis * scales) @ basis.T @ matrix


def _orthogonalize_newton_schulz(matrix: Tensor) -> Tensor:
    """The Newton-Schulz iteration with the scaling of Chen and Chow (2014)."""
    matrix = matrix / (1.01 * matrix.norm() + 1e-30)
    minimum = 0.005  # singular values between this and 1 converge to 1
    while minimum < 0.99:
        gain = (3 / (1 + minimum + minimum**2)) ** 0.5
        linear, cubic = 1.5 * gain, -0.5 * gain**3
        matrix = matrix.addmm(
            matrix @ matrix.T, matrix, beta=linear, alpha=cubic
        )
        minimum = linear * minimum + cubic * minimum**3
    return matrix


def orthogonalize(matrix: Tensor) -> Tensor:
    """Compute the polar factor of a matrix.

    Args:
        matrix: An M x N matrix with the singular value decomposition U S V'.

    Returns:
        U V', M x N. Directions whose singular value is near 0 stay small.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    # eigh needs less arithmetic, but launches thousands of kernels on a GPU.
    if matrix.is_cpu:
        return _orthogonalize_eigh(matrix)
    return _orthogonalize_newton_schulz(matrix)


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for kernels and matrices, else AdamW.

    It orthogonalizes a layer's momentum, so filters diversify in far fewer
    steps. torch's Muon accepts no convolution kernels and iterates in
    bfloat16, which most CPUs only emulate. Updates are scaled to the size of
    AdamW's, so both share ``lr`` and ``weight_decay``.

    Args:
        params: The parameters or parameter groups.
        min_side: Layers with fewer inputs or outputs are updated by AdamW.
        **options: The arguments of ``torch.optim.AdamW``.
    """

    def __init__(
        self, params: Iterable[Any], min_side: int = 64, **options: Any
    ) -> None:
        super().__init__(params, **options)
        self.min_side = min_side

    def _update_weight(
        self, weight: Tensor, grad: Tensor, group: dict
    ) -> None:
        beta, lr = group['betas'][0], group['lr']
        state = self.state[weight]
        if not state:  # AdamW expects a step in every state that it loads
            state.update(
                step=torch.zeros(()), average=torch.zeros_like(weight)
            )
        state['average'].lerp_(grad, 1 - beta)
        nesterov = grad.lerp(state['average'], beta)
        # In this order a channels-last kernel is a matrix without a copy.
        nesterov, weight = nesterov.movedim(1, -1), weight.movedim(1, -1)
        update = orthogonalize(nesterov.flatten(1))
        step_size = lr * (0.2 * max(update.shape) ** 0.5)
        weight.mul_(1 - lr * group['weight_decay'])
        if isinstance(step_size, Tensor):  # as in a CUDA graph
            weight.addcmul_(update.reshape_as(weight), step_size, value=-1)
        else:
            weight.sub_(update.reshape_as(weight), alpha=step_size)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update the parameters."""
        with torch.enable_grad():
            loss = closure() if closure else None
        muon_grads = []
        for group in self.param_groups:
            for weight in group['params']:
                if weight.grad is None or weight.dim() < 2:
                    continue
                if min(len(weight), weight[0].numel()) >= self.min_side:
                    self._update_weight(weight, weight.grad, group)
                    muon_grads.append((weight, weight.grad))
                    weight.grad = None  # so that AdamW skips it
        super().step()
        for weight, grad in muon_grads:
            weight.grad = grad
        return loss
