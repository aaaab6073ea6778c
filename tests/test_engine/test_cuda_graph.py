"""Training with a CUDA graph against eager training."""

from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmsynssl.apis import train
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine.cuda_graph import GraphedTrainStep
from mmsynssl.engine.train_step import TrainStep
from mmsynssl.utils import UserError
from tests.helpers.devices import use_device

pytestmark = pytest.mark.slow

OPTIMIZERS = [
    dict(_delete_=True, type='SGD', lr=1e-4, momentum=0.9),
    dict(_delete_=True, type='ConvMuon', lr=1e-5, eps=1e-3),
]


class RecordedGraph(TorchDispatchMode):
    """Emulates a CUDA graph: it replays operators on the same memory."""

    def __init__(self):
        super().__init__()
        self.calls, self.is_started = [], False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert func is not torch.ops.aten._local_scalar_dense.default
        outputs = func(*args, **kwargs)
        if func.namespace == 'aten' and not func.is_view:
            self.calls.append((func, args, kwargs, outputs))
        return outputs

    @torch.no_grad()
    def replay(self):
        # Unlike a capture, the recording has already run the first iteration.
        for func, args, kwargs, outputs in self.calls * self.is_started:
            results = func(*args, **kwargs)
            for output, result in zip(*map(tree_leaves, (outputs, results))):
                if torch.is_tensor(output) and output is not result:
                    output.data.copy_(result)
        self.is_started = True


@pytest.fixture(params=['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == 'cpu':
        for name, value in dict(
            CUDAGraph=RecordedGraph,
            graph=lambda graph, **_: graph,
            Stream=mock.Mock,
            current_stream=mock.Mock,
            stream=nullcontext,
        ).items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(
            'mmsynssl.engine.loops.build_train_step',
            lambda runner: (
                GraphedTrainStep if runner.cfg.cuda_graph else TrainStep
            )(runner),
        )
    return request.param


def read_weights(work_dir):
    checkpoint = read_checkpoint(work_dir)
    discriminator = checkpoint['domain_discriminator']
    return checkpoint['state_dict'] | discriminator['state_dict']


@pytest.mark.parametrize('optimizer', OPTIMIZERS, ids=lambda x: x['type'])
def test_graph_matches_eager_and_resumes_on_a_cpu(
    small_config, optimizer, device, monkeypatch
):
    monkeypatch.setattr('torch.backends.cudnn.allow_tf32', False)
    options = {
        'cuda_graph': True,
        'env_cfg.fast_convolutions': False,
        'optim_wrapper.optimizer': optimizer,
        'optim_wrapper.dtype': 'float32',
        'train_cfg.max_iters': 10,
        'train_cfg.val_interval': 6,
        'default_hooks.checkpoint.interval': 3,
        'default_hooks.checkpoint.max_keep_ckpts': -1,
        'custom_hooks': [dict(type='CollapseHook', interval=7)],
    }
    eager = train(small_config('eager', options | {'cuda_graph': False}))
    graphed = train(small_config('graphed', options))
    assert graphed.train_loop._train_step._captured_signature
    start = read_weights(f'{eager.work_dir}/iter_3.pth')
    expected, actual = (read_weights(x.work_dir) for x in (eager, graphed))
    for name in (
        'backbone.conv3.conv.weight',
        'backbone.conv3.bn.bias',
        'backbone.conv3.bn.running_var',
        '0.weight',
    ):
        update = (expected[name] - start[name]).norm()
        assert (actual[name] - expected[name]).norm() < 0.1 * update, name
    expected, actual = (
        x.message_hub.get_scalar('train/loss').data[0]
        for x in (eager, graphed)
    )
    assert actual == pytest.approx(expected, rel=0.01, abs=0.01)

    options |= {'train_cfg.max_iters': 11, 'resume': True, 'cuda_graph': False}
    with use_device('cpu'):
        assert train(small_config('graphed', options)).iter == 11


def test_float16_is_rejected(small_config, device):
    options = {'cuda_graph': True, 'optim_wrapper.dtype': 'float16'}
    with pytest.raises(UserError, match='cuda_graph=True: float16'):
        train(small_config(options=options))
