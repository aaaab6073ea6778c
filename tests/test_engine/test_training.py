import copy
import errno
import json
from pathlib import Path
from unittest import mock

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsynssl.apis import load_encoder, train
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import build_runner
from mmsynssl.datasets import PhotoDataset, SyntheticViewDataset
from mmsynssl.engine import DomainDiscriminator
from mmsynssl.models import losses
from mmsynssl.utils import UserError
from tests.helpers.runs import start_training

pytestmark = pytest.mark.slow

EVERY_STEP = {
    'default_hooks.checkpoint.interval': 1,
    'default_hooks.checkpoint.max_keep_ckpts': -1,
}


def assert_same_state(a, b):
    a, b = read_checkpoint(a), read_checkpoint(b)
    for get_state in (
        lambda c: c['state_dict'],
        lambda c: c['optimizer']['state'],
        lambda c: c['domain_discriminator']['state_dict'],
        lambda c: c['domain_discriminator']['optimizer']['state'],
    ):
        torch.testing.assert_close(get_state(a), get_state(b), rtol=0, atol=0)


@pytest.mark.parametrize(
    'options, stop',
    [
        ({}, 5),
        ({'randomness.seed': None, 'optim_wrapper.dtype': 'bfloat16'}, 2),
        ({'optim_wrapper.accumulative_counts': 2}, 4),
        (
            {
                'train_cfg': dict(_delete_=True, by_epoch=True, max_epochs=2),
                'param_scheduler': None,
            },
            3,
        ),
    ],
    ids=['default', 'bf16-any-seed', 'accumulation', 'within-an-epoch'],
)
def test_resume_matches_uninterrupted_run(small_config, options, stop):
    def build_config(name, **overrides):
        config = small_config(name, {**EVERY_STEP, 'train_cfg.max_iters': 6})
        config.merge_from_dict(copy.deepcopy({**options, **overrides}))
        return config

    uninterrupted = Path(train(build_config('uninterrupted')).work_dir)
    source = str(uninterrupted / f'iter_{stop}.pth')
    resumed = train(build_config('resumed', resume=True, load_from=source))
    assert_same_state(uninterrupted, resumed.work_dir)


def test_workers_do_not_change_the_result(small_config):
    options = {
        'train_dataloader.num_workers': 2,
        'default_hooks.adaptation.dataloader.num_workers': 1,
    }
    without_workers = train(small_config('without_workers'))
    with_workers = train(small_config('with_workers', options))
    assert_same_state(without_workers.work_dir, with_workers.work_dir)


def test_resuming_reads_no_past_data(small_config):
    options = {'train_cfg.max_iters': 3, 'train_cfg.val_begin': 99}
    work_dir = train(small_config(options=options)).work_dir
    checkpoint = read_checkpoint(work_dir)
    checkpoint['meta']['iter'] = 400_000
    torch.save(checkpoint, Path(work_dir, 'iter_3.pth'))
    options |= {
        'train_cfg.max_iters': 400_001,
        'train_cfg.val_begin': 10**6,
        'param_scheduler.0.end': 3,
        'resume': True,
    }
    spies = [
        mock.patch.object(
            c, '__getitem__', autospec=True, side_effect=c.__getitem__
        )
        for c in (SyntheticViewDataset, PhotoDataset)
    ]
    with spies[0] as views, spies[1] as images:
        train(small_config(options=options))
    assert views.call_count == images.call_count == 2


def test_extended_run_follows_the_longer_schedule(small_config):
    train(small_config())
    runner = train(
        small_config(options={'train_cfg.max_iters': 4, 'resume': True})
    )
    lrs, _ = runner.message_hub.get_scalar('train/lr').data
    assert lrs == pytest.approx([0.005, 0.005 * (1 - 0.5**0.5)])


def test_existing_run_is_not_overwritten(small_config):
    train(small_config())
    with pytest.raises(UserError, match='--resume'):
        train(small_config())


def test_non_finite_loss_is_named_and_checkpoint_is_kept(small_config):
    config = small_config(options=EVERY_STEP)
    values = [torch.tensor(1.0), torch.tensor(torch.nan)]
    target = 'mmsynssl.models.losses.physical.normal_loss'
    with (
        mock.patch(target, side_effect=values),
        pytest.raises(UserError, match='step 2, loss_normal is nan'),
    ):
        train(config)
    assert read_checkpoint(config.work_dir)['meta']['iter'] == 1


def test_non_finite_weights_are_never_saved(small_config):
    class CorruptWeightHook(Hook):
        def after_train_iter(self, runner, batch_idx, **_):
            if batch_idx == 1:
                runner.model.backbone.conv1.bn.bias.data[0] = torch.nan

    runner = build_runner(small_config(options=EVERY_STEP))
    runner.register_hook(CorruptWeightHook())
    with pytest.raises(UserError, match='conv1.bn.bias is not finite'):
        runner.train()
    assert read_checkpoint(runner.work_dir)['meta']['iter'] == 1


def test_full_disk_keeps_the_only_checkpoint(small_config):
    options = {**EVERY_STEP, 'default_hooks.checkpoint.max_keep_ckpts': 1}
    work_dir = Path(train(small_config(options=options)).work_dir)
    options |= {'train_cfg.max_iters': 3, 'resume': True}
    with (
        mock.patch('os.fsync', side_effect=OSError(errno.ENOSPC, '')),
        pytest.raises(UserError, match='No space left'),
    ):
        train(small_config(options=options))
    assert [file.name for file in work_dir.glob('*.pth')] == ['iter_2.pth']
    assert read_checkpoint(work_dir)['meta']['iter'] == 2


def test_upstream_runner_trains_the_same_weights(small_config, pretrained):
    runner = Runner.from_cfg(
        small_config(options={'experiment_name': 'stock'})
    )
    runner.train()
    torch.testing.assert_close(
        load_encoder(runner.work_dir).state_dict(),
        load_encoder(pretrained).state_dict(),
    )


def test_checkpoint_loads_with_weights_only(pretrained):
    content = torch.load(pretrained / 'iter_2.pth', weights_only=True)
    assert content['meta']['format_version'] == 1
    assert content['meta']['settings']['model']['physical_weight'] == 0.7


def test_log_has_discriminator_accuracy_and_metrics(pretrained):
    (file,) = pretrained.glob('*/vis_data/scalars.json')
    step, _, scores = map(json.loads, file.read_text().splitlines())
    assert 0 <= step['discriminator_accuracy'] <= 100
    terms = [v for k, v in step.items() if k.startswith('loss_')]
    assert len(terms) == 5 and sum(terms) == pytest.approx(step['loss'])
    assert scores.keys() >= {
        'depth/abs_rel',
        'normal/mean_angle',
        'contour/missed',
        'retrieval/top1',
    }


def start_adaptation(config):
    """Return a runner before its first iteration, and its hook."""
    runner = start_training(build_runner(config))
    (hook,) = (h for h in runner.hooks if isinstance(h, DomainDiscriminator))
    return runner, hook


def test_step_alternates_as_in_equations_7_and_8(small_config):
    sgd = dict(_delete_=True, type='SGD', lr=1.0)
    config = small_config()
    config.merge_from_dict(
        {
            'optim_wrapper.optimizer': sgd,
            'optim_wrapper.dtype': 'float32',
            'default_hooks.adaptation.optimizer': sgd,
        }
    )
    runner, hook = start_adaptation(config)
    model, discriminator = runner.model, hook.network
    batch, images = (
        next(runner.train_loop.resumable_loader.iterate_batches(0, 1)),
        next(hook.real_batches),
    )
    hook.real_batches = iter([images])

    data, real = (model.data_preprocessor(x, True) for x in (batch, images))
    synthetic_features, real_features = (
        model.backbone(x['inputs'])[-1] for x in (data, real)
    )
    objective = sum(model(**data, mode='loss').values())
    objective += 0.05 * losses.adversarial_loss(
        discriminator(synthetic_features)
    )
    discriminator_loss = losses.discriminator_loss(
        discriminator(synthetic_features.detach()),
        discriminator(real_features.detach()),
    )
    weights = [model.backbone.conv4.conv.weight, discriminator[0].weight]
    expected = [
        weight.detach() - torch.autograd.grad(loss, weight)[0]
        for weight, loss in zip(weights, (objective, discriminator_loss))
    ]
    runner.train_loop.run_iter(batch)
    torch.testing.assert_close(weights, expected, rtol=1e-4, atol=1e-5)


def test_real_images_stop_at_the_layer_and_keep_statistics(small_config):
    options = {'default_hooks.adaptation.layer': 'conv2'}
    runner, hook = start_adaptation(small_config(options=options))
    backbone = runner.model.backbone
    backbone.conv3.register_forward_pre_hook(
        lambda *_: pytest.fail('too deep')
    )
    hook.wrap_train_step(hook.load_inputs(), {}).__enter__()
    assert hook.features['real'].shape == (2, 256, 7, 7)
    assert not hook.features['real'].requires_grad
    assert not backbone.conv1.bn.running_mean.any()


def test_disabled_adaptation_needs_no_images(small_config):
    options = {
        'default_hooks.adaptation.loss_weight': 0,
        'default_hooks.adaptation.dataloader.dataset.data_root': 'nowhere',
    }
    runner = train(small_config(options=options))
    assert 'domain_discriminator' not in read_checkpoint(runner.work_dir)
