"""``DomainDiscriminator`` on the models of mmdet and mmseg."""

import mmengine.runner
import pytest
import torch
import torch.nn.functional as F
from mmengine.structures import BaseDataElement
from torch.testing import assert_close

from mmsynssl.apis import train
from mmsynssl.apis.training import build_runner
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine import DomainDiscriminator
from mmsynssl.engine.hooks.domain_masks import build_domain_mask, select_logits
from mmsynssl.models import PatchDiscriminator
from mmsynssl.utils import UserError
from tests.helpers import detectors
from tests.helpers.runs import start_training


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    return detectors.write_dataset(tmp_path_factory.mktemp('rectangles'))


def load_adapted_config(root, library, work_dir, **options):
    load = dict(
        mmdet=detectors.load_detector_config,
        mmseg=detectors.load_segmentor_config,
    )[library]
    config = load(root, options=dict(work_dir=str(work_dir)))
    return detectors.add_discriminator(config, root, **options)


def test_mask_selects_cells_of_unpadded_synthetic_images():
    samples = [
        BaseDataElement(metainfo=metainfo)
        for metainfo in (
            dict(img_shape=(20, 16)),
            dict(img_shape=(32, 32), is_pseudo_labeled=True),
            dict(img_shape=(3, 3)),
        )
    ]
    mask = build_domain_mask(torch.zeros(3, 3, 32, 32), samples)
    logits = torch.arange(48.0).view(3, 1, 4, 4)
    assert select_logits(logits, mask).tolist() == [0, 1, 4, 5, 32]
    assert select_logits(torch.arange(3.0)[:, None], mask).tolist() == [0, 2]


def test_discriminator_accepts_features_smaller_than_its_window():
    logits = PatchDiscriminator(4, 4)(torch.ones(2, 4, 1, 5))
    assert logits.shape == (2, 1, 1, 2)


@pytest.mark.slow
@pytest.mark.parametrize('is_pseudo_labeled', [False, True])
def test_losses_omit_padding_and_real_samples(
    root, tmp_path, is_pseudo_labeled
):
    config = load_adapted_config(root, 'mmdet', tmp_path, layer=0)
    config.default_hooks.adaptation.network = dict(
        type=torch.nn.Conv2d, out_channels=1, kernel_size=1
    )
    runner = start_training(build_runner(config))
    (hook,) = (h for h in runner.hooks if isinstance(h, DomainDiscriminator))
    model = runner.model.train()
    batch = next(runner.train_loop.resumable_loader.iterate_batches(0, 1))
    real_batch = next(hook.real_batches)
    hook.real_batches = iter([real_batch])

    def compute_logits(batch):
        data = model.data_preprocessor(batch, True)
        logits = hook.network(model.backbone(data['inputs'])[0])
        sizes = [x.shape[1:] for x in batch['inputs']]
        cells = [x[0, : h // 8, : w // 8] for x, (h, w) in zip(logits, sizes)]
        assert sum(x.numel() for x in cells) < logits.numel()
        return torch.cat([x.flatten() for x in cells]).detach()

    synthetic, real = compute_logits(batch), compute_logits(real_batch)
    expected = dict(
        loss_adversarial=0.05 * F.softplus(synthetic).mean(),
        discriminator_loss=F.softplus(-synthetic).mean()
        + F.softplus(real).mean(),
    )
    for sample in batch['data_samples']:
        sample.set_metainfo(dict(is_pseudo_labeled=is_pseudo_labeled))
    runner.train_loop.run_iter(batch)
    for name, value in expected.items():
        actual = runner.message_hub.get_scalar(f'train/{name}').current()
        assert actual == pytest.approx(
            0 if is_pseudo_labeled else value.item()
        )


@pytest.mark.slow
@pytest.mark.parametrize('library', ['mmdet', 'mmseg'])
def test_resume_matches_uninterrupted_run(root, tmp_path, library):
    config = load_adapted_config(root, library, tmp_path / 'complete')
    config.default_hooks.checkpoint = dict(
        type='CheckpointHook', by_epoch=False, interval=1
    )
    train(config)
    config.update(
        work_dir=str(tmp_path / 'resumed'),
        resume=True,
        load_from=str(tmp_path / 'complete/iter_1.pth'),
    )
    train(config)
    first, expected, actual = (
        read_checkpoint(tmp_path / f'{name}.pth')
        for name in ('complete/iter_1', 'complete/iter_2', 'resumed/iter_2')
    )
    assert_close(actual['state_dict'], expected['state_dict'], rtol=0, atol=0)
    first, expected, actual = (
        x['domain_discriminator']['state_dict']
        for x in (first, expected, actual)
    )
    assert_close(actual, expected, rtol=0, atol=0)
    assert not first['0.weight'].equal(expected['0.weight'])


@pytest.mark.slow
def test_hook_adapts_a_vit_in_the_upstream_runner(root, tmp_path):
    config = load_adapted_config(root, 'mmseg', tmp_path)
    config.model.decode_head.loss_decode = dict(
        type='CrossEntropyLoss', loss_weight=0.0
    )
    runner = mmengine.runner.Runner.from_cfg(config)
    runner.model.init_weights()
    weight = runner.model.backbone.network.timm_model.patch_embed.proj.weight
    initial = weight.detach().clone()
    runner.train()
    losses = runner.message_hub.get_scalar('train/discriminator_loss').data[0]
    assert len(losses) == 2 and (losses > 0).all()
    assert not weight.equal(initial)


def test_views_are_rejected_for_a_task_model(root, tmp_path):
    config = load_adapted_config(root, 'mmseg', tmp_path)
    config.default_hooks.adaptation.dataloader = dict(
        collate_fn=dict(type='mmsynssl.collate_views'),
        dataset=dict(
            type='mmsynssl.PhotoDataset',
            pipeline=[dict(type='mmsynssl.PackViews')],
        ),
    )
    with pytest.raises(UserError, match='mmsynssl.UnlabeledImageDataset'):
        train(config)
