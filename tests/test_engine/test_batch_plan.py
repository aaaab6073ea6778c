"""The global batch size and the learning rate, on any number of ranks."""

import logging
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsynssl.apis import load_config, train
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine.batch_plan import plan_batches
from mmsynssl.engine.schedule import get_lr_scale
from tests.helpers.runs import PAPER_CONFIG

UNVALIDATED = {'train_cfg.val_begin': 99, 'default_hooks.adaptation': None}


def get_logged_lrs(runner):
    return runner.message_hub.get_scalar('train/lr').data[0].tolist()


@pytest.mark.parametrize('accumulative_counts', [1, 4])
@pytest.mark.parametrize('world_size', [1, 2, 8])
def test_paper_config_has_one_batch_size_and_lr(
    world_size, accumulative_counts
):
    config, runner = load_config(PAPER_CONFIG), mock.Mock()
    plan = plan_batches(
        config.train_dataloader, world_size, accumulative_counts
    )
    assert plan.batch_size * world_size == 256
    assert plan.micro_batch_count == accumulative_counts
    scale = get_lr_scale(runner, plan, config.auto_scale_lr)
    assert scale * config.optim_wrapper.optimizer.lr == 0.01
    runner.logger.warning.assert_not_called()


def test_indivisible_batch_is_rounded_and_lr_follows():
    config, runner = load_config(PAPER_CONFIG), mock.Mock()
    plan = plan_batches(config.train_dataloader, 6, 1)
    assert plan.batch_size == 43
    assert get_lr_scale(runner, plan, config.auto_scale_lr) == 258 / 256
    runner.logger.warning.assert_called_once()


@given(st.integers(1, 512), st.integers(1, 64), st.integers(1, 16))
def test_micro_batches_are_equal_and_nearest(size, world_size, counts):
    plan = plan_batches(dict(global_batch_size=size), world_size, counts)
    passes = world_size * plan.micro_batch_count
    assert 1 <= plan.micro_batch_count <= counts
    assert plan.global_batch_size % passes == 0
    error = abs(plan.global_batch_size - size)
    assert plan.global_batch_size == world_size or error <= passes / 2


@pytest.mark.slow
def test_accumulation_keeps_the_iterations_and_lrs(small_config):
    options = UNVALIDATED | {
        'train_dataloader.batch_size': None,
        'train_dataloader.global_batch_size': 4,
        'optim_wrapper.accumulative_counts': 2,
    }
    sizes = []
    with mock.patch('torch.optim.SGD.step', autospec=True) as step:
        step.side_effect = lambda *_: sizes.append('update')
        config = small_config(options=options)
        with mock.patch(
            'mmsynssl.models.losses.contrastive.contrastive_loss',
            lambda x, _: sizes.append(len(x)) or x.sum(),
        ):
            runner = train(config)
    assert sizes == [4, 4, 'update'] * 2  # two pairs of views in each pass
    assert get_logged_lrs(runner) == pytest.approx([0.01, 0.005])


@pytest.mark.slow
def test_auto_scale_lr_counts_accumulation_and_follows_a_resume(small_config):
    options = UNVALIDATED | {
        'auto_scale_lr': dict(enable=True, base_batch_size=8),
        'optim_wrapper.accumulative_counts': 2,
        'train_cfg.max_iters': 4,
        'default_hooks.checkpoint.interval': 2,
    }
    first = train(small_config('first', options))
    cosine = [1, (1 + 0.5**0.5) / 2, 0.5, (1 - 0.5**0.5) / 2]
    assert get_logged_lrs(first) == pytest.approx([0.005 * x for x in cosine])
    options |= {
        'train_dataloader.batch_size': 4,
        'resume': True,
        'load_from': str(Path(first.work_dir, 'iter_2.pth')),
    }
    actual = get_logged_lrs(train(small_config('resumed', options)))
    assert actual == pytest.approx([0.01 * x for x in cosine[2:]])


@pytest.mark.slow
def test_epochs_are_kept_when_resuming_with_another_batch_size(small_config):
    options = UNVALIDATED | {
        'train_cfg': dict(_delete_=True, by_epoch=True, max_epochs=1),
        'param_scheduler': None,
        'train_dataloader.batch_size': 4,
        'log_level': logging.ERROR,
    }
    del options['train_cfg.val_begin']
    config = small_config()
    config.merge_from_dict(options)
    config.default_hooks.checkpoint.update(by_epoch=True, interval=1)
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    train(config)  # 9 scenes are 2 iterations
    config.merge_from_dict(
        {
            'train_cfg.max_epochs': 2,
            'train_dataloader.batch_size': 3,
            'resume': True,
        }
    )
    assert len(get_logged_lrs(train(config))) == 3
    assert read_checkpoint(config.work_dir)['meta']['iter'] == 6
