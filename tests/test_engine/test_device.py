"""A training step on a device: its results, and that it never waits."""

from unittest import mock

import pytest
import torch
from mmengine.hooks import LoggerHook

from mmsynssl.apis import load_encoder, train
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import build_runner
from mmsynssl.datasets import SyntheticViewDataset, collate_views, unpack_views
from mmsynssl.engine.hooks import DomainDiscriminator, FiniteLossHook
from mmsynssl.utils import UserError
from tests.helpers.runs import start_training

UNLOGGED = {'default_hooks.logger.interval': 50, 'train_cfg.max_iters': 9}
FLOAT32 = {'optim_wrapper.dtype': 'float32'}


def load_batches(runner, count):
    return list(runner.train_loop.resumable_loader.iterate_batches(0, count))


@pytest.mark.slow
def test_step_reads_nothing_from_the_device(small_config):
    """A meta tensor has no values, and does not mix with CPU tensors."""
    config = small_config(options=UNLOGGED | FLOAT32)
    with (
        mock.patch('mmsynssl.engine.runner.get_device', lambda: 'meta'),
        mock.patch(
            f'{DomainDiscriminator.__module__}.get_device', lambda: 'meta'
        ),
        mock.patch('torch.autocast', lambda *_, **__: torch.enable_grad()),
    ):
        runner = build_runner(config)
        runner._init_model_weights = lambda: None
        start_training(runner)
        for batch in load_batches(runner, 2):
            runner.train_loop.run_iter(batch)
        assert runner.iter == 2
        states = runner.optim_wrapper.optimizer.state.values()
        assert states and all(x['momentum_buffer'].is_meta for x in states)
        with pytest.raises(RuntimeError, match='meta tensors'):
            runner.call_hook('before_val')


class DeviceScalar:
    """A loss on a device, which counts the reads of all instances."""

    is_cpu, read_count = False, 0

    def __init__(self, value):
        self.value = value

    def __float__(self):
        DeviceScalar.read_count += 1
        return self.value


def test_losses_on_a_device_are_read_when_logged_or_saved():
    runner = mock.Mock(
        hooks=[LoggerHook(interval=3)], max_iters=9, train_dataloader=range(9)
    )
    hook, read_counts = FiniteLossHook(), []
    for runner.iter, loss in enumerate([4.0, 3.0, 2.0, float('inf'), 1.0]):
        outputs = {'loss': DeviceScalar(loss)}
        hook.after_train_iter(runner, runner.iter, None, outputs)
        read_counts.append(DeviceScalar.read_count)
    assert read_counts == [0, 0, 3, 3, 3]
    logged = [
        call.args for call in runner.message_hub.update_scalar.mock_calls
    ]
    assert logged == [('train/loss', value) for value in (4, 3, 2)]
    with pytest.raises(UserError, match='At step 4, loss is inf'):
        hook.before_save_checkpoint(runner, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    'compile_cfg, tolerance',
    [
        (dict(backend='eager'), 2e-3),
        pytest.param(True, 2e-2, marks=pytest.mark.gpu),
    ],
)
@pytest.mark.extended
def test_compiled_run_matches_eager_run(small_config, compile_cfg, tolerance):
    eager = train(small_config('eager', FLOAT32)).work_dir
    options = FLOAT32 | {'compile': compile_cfg}
    compiled = train(small_config('compiled', options)).work_dir
    torch.testing.assert_close(
        *(read_checkpoint(run)['state_dict'] for run in (eager, compiled)),
        atol=tolerance,
        rtol=tolerance,
    )
    assert len(load_encoder(compiled)(torch.rand(1, 3, 67, 67))) == 5


@pytest.mark.gpu
@pytest.mark.parametrize('cuda_graph', [False, True])
def test_step_does_not_synchronize_the_gpu(small_config, cuda_graph):
    options = UNLOGGED | {'cuda_graph': cuda_graph}
    runner = start_training(build_runner(small_config(options=options)))
    try:
        for index, batch in enumerate(load_batches(runner, 7)):
            torch.cuda.set_sync_debug_mode('error' if index > 4 else 'default')
            runner.train_loop.run_iter(batch)
    finally:
        torch.cuda.set_sync_debug_mode('default')
    assert runner.iter == 7


@pytest.mark.gpu
def test_gpu_and_cpu_unpack_the_same_batch(pretraining_data):
    transforms = [
        dict(type='RandomResizedCropViews', size=40),
        *('RandomFlipViews', 'ColorJitterViews', 'RandomBlurViews'),
        *('RandomToneViews', 'PackViews'),
    ]
    pipeline = [x if isinstance(x, dict) else dict(type=x) for x in transforms]
    dataset = SyntheticViewDataset(pretraining_data / 'scenenet', pipeline)
    batch = collate_views([dataset[index] for index in range(4)])
    images, targets = unpack_views(batch, torch.device('cuda'))
    expected_images, expected = unpack_views(batch, torch.device('cpu'))
    torch.testing.assert_close(
        images.cpu(), expected_images, atol=2e-3, rtol=0
    )
    for name, values in targets.items():
        # A pixel's center may round to either side of a source pixel's edge.
        close = values.cpu().float().isclose(expected[name].float(), atol=1e-4)
        assert close.float().mean() > 0.99, name
