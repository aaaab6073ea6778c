"""Two ranks with synchronized statistics against torch on the whole batch."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn

from mmsynssl.models.sync_batch_norm import synchronize_batch_norm


class BatchNormTanh(nn.BatchNorm2d):
    def forward(self, input):
        return super().forward(input).tanh()


def build_cases():
    """Return (layer, shape of the whole batch, rows on rank 0)."""
    return [
        (nn.BatchNorm2d(3), (5, 3, 4, 6), 2),
        (nn.BatchNorm2d(3, momentum=None), (3, 3, 4, 6), 0),
        (nn.BatchNorm1d(1, affine=False), (4, 1), 1),
        (nn.BatchNorm1d(2, track_running_stats=False), (4, 2, 3), 2),
        (nn.SyncBatchNorm(2), (4, 2, 3, 3), 3),
        (BatchNormTanh(2), (4, 2, 3, 3), 1),
    ]


def compare_with_whole_batch(rank, rendezvous, device):
    dist.init_process_group(
        'gloo', f'file://{rendezvous}', rank=rank, world_size=2
    )
    torch.manual_seed(0)
    for layer, shape, split in build_cases():
        for parameter in layer.to(device).parameters():
            parameter.data.copy_(torch.randn(parameter.shape))
        synchronized = synchronize_batch_norm(
            nn.Sequential(copy.deepcopy(layer)), all_layers=True
        )[0]
        if isinstance(layer, nn.SyncBatchNorm):
            state, layer = layer.state_dict(), nn.BatchNorm2d(2).to(device)
            layer.load_state_dict(state)
        batch = (3 * torch.randn(shape) + 10).to(device).requires_grad_()
        grad = torch.randn(shape).to(device)
        rows = slice(split, None) if rank else slice(split)
        part = batch[rows].detach()
        if len(shape) == 4:
            part = part.contiguous(memory_format=torch.channels_last)

        expected, actual = layer(batch), synchronized(part.requires_grad_())
        expected.backward(grad)
        actual.backward(grad[rows])
        for parameter in synchronized.parameters():
            dist.all_reduce(parameter.grad)
        torch.testing.assert_close(
            (
                actual,
                part.grad,
                synchronized.state_dict(),
                [x.grad for x in synchronized.parameters()],
            ),
            (
                expected[rows],
                batch.grad[rows],
                layer.state_dict(),
                [x.grad for x in layer.parameters()],
            ),
            atol=1e-4,
            rtol=1e-4,
        )
    dist.destroy_process_group()


@pytest.mark.slow
@pytest.mark.parametrize(
    'device', ['cpu', pytest.param('cuda', marks=pytest.mark.gpu)]
)
def test_two_ranks_match_one_batch(tmp_path, device):
    torch.multiprocessing.start_processes(
        compare_with_whole_batch,
        (tmp_path / 'rendezvous', device),
        nprocs=2,
        start_method='spawn',
    )


def test_only_sync_layers_are_synchronized_unless_all_are_requested():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.SyncBatchNorm(2))
    model = synchronize_batch_norm(model, all_layers=False)
    inputs = torch.tensor([[0.0, 1], [2, 5]])
    expected = torch.tensor([[-1.0, -1], [1, 1]])
    torch.testing.assert_close(model[0](inputs), expected)
    with pytest.raises(ValueError, match='process group'):
        model[1](inputs)
