"""Validation of ``--cfg-options`` and of config files."""

import pytest

from mmsynssl.apis import load_config
from mmsynssl.cli import main
from mmsynssl.config.validation import check_new_keys
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.plan import build_stage_config
from tests.helpers.runs import (
    PAPER_CONFIG,
    ROOT,
    SMALL_OPTIONS,
    format_cfg_options,
)

SEGMENTATION = ROOT / 'configs/benchmarks/mini/nyuv2_segmentation.py'
DETECTION = ROOT / 'configs/benchmarks/mini/voc_detection.py'


@pytest.mark.parametrize(
    'file, key, expected',
    [
        (PAPER_CONFIG, 'train_cgf.max_iters', 'train_cfg'),
        (PAPER_CONFIG, 'train_cfg.max_iter', 'max_iters'),
        (PAPER_CONFIG, 'train_cfg.valbegin', 'val_begin'),
        (PAPER_CONFIG, 'val_cfg.f16', 'fp16'),
        (PAPER_CONFIG, 'model.physical_wieght', 'physical_weight'),
        (PAPER_CONFIG, 'model.backbon.out_indices', 'backbone'),
        (PAPER_CONFIG, 'model.neck.typ', 'type'),
        (PAPER_CONFIG, 'model.physical_heads.normals.loss_weight', 'normal'),
        (PAPER_CONFIG, 'model.contrastive_head.temprature', 'temperature'),
        (PAPER_CONFIG, 'train_dataloader.batchsize', 'batch_size'),
        (PAPER_CONFIG, 'train_dataloader.dataset.root', 'data_root'),
        (PAPER_CONFIG, 'train_dataloader.dataset.pipeline.0.sise', 'size'),
        (PAPER_CONFIG, 'optim_wrapper.optimizer.LR', 'lr'),
        (PAPER_CONFIG, 'optim_wrapper.optimizer.nestrov', 'nesterov'),
        (
            PAPER_CONFIG,
            'optim_wrapper.accumulative_count',
            'accumulative_counts',
        ),
        (PAPER_CONFIG, 'param_scheduler.0.etamin', 'eta_min'),
        (PAPER_CONFIG, 'default_hooks.chekpoint.interval', 'checkpoint'),
        (
            PAPER_CONFIG,
            'default_hooks.checkpoint.max_keep_ckpt',
            'max_keep_ckpts',
        ),
        (
            PAPER_CONFIG,
            'default_hooks.adaptation.dataloader.workers',
            'num_workers',
        ),
        (PAPER_CONFIG, 'randomness.sed', 'seed'),
        (PAPER_CONFIG, 'env_cfg.cudnn_bench', 'cudnn_benchmark'),
        (PAPER_CONFIG, 'auto_scale_lr.enabled', 'enable'),
        (PAPER_CONFIG, 'log_processor.window', 'window_size'),
        (SEGMENTATION, 'test_evaluator.iou_metric', 'iou_metrics'),
        (SEGMENTATION, 'model.backbone.frozen_stage', 'frozen_stages'),
        (SEGMENTATION, 'model.test_cfg.mod', 'mode'),
        (DETECTION, 'model.test_cfg.rcnn.score_th', 'score_thr'),
    ],
)
def test_misspelled_key_gets_suggestion(file, key, expected):
    with pytest.raises(UserError, match=f"Did you mean '{expected}'"):
        load_config(file, {key: 1})


@pytest.mark.parametrize(
    'file, options',
    [
        (PAPER_CONFIG, {'optim_wrapper.optimizer.nesterov': True}),
        (PAPER_CONFIG, {'optim_wrapper.clip_grad.max_norm': 1}),
        (PAPER_CONFIG, {'optim_wrapper.paramwise_cfg.norm_decay_mult': 0}),
        (PAPER_CONFIG, {'train_dataloader.prefetch_factor': 4}),
        (PAPER_CONFIG, {'default_hooks.checkpoint.save_best': 'auto'}),
        (PAPER_CONFIG, {'default_hooks.logger.priority': 'LOW'}),
        (PAPER_CONFIG, {'default_hooks.ema.type': 'EMAHook'}),
        (PAPER_CONFIG, {'param_scheduler.0.eta_min': 0.1}),
        (PAPER_CONFIG, {'randomness.diff_rank_seed': True}),
        (PAPER_CONFIG, {'env_cfg.fast_convolutions': False}),
        (
            PAPER_CONFIG,
            {'model.neck.skips': [1], 'model.neck.type': 'LightTop'},
        ),
        (SEGMENTATION, {'model.test_cfg.stride': (8, 8)}),
        (DETECTION, {'model.test_cfg.rcnn.nms.split_thr': 10}),
    ],
)
def test_valid_key_absent_from_config_is_accepted(file, options):
    config = load_config(file, options)
    key, value = next(iter(options.items()))
    for name in key.split('.'):
        config = config[int(name) if name.isdigit() else name]
    assert config == value


def test_shipped_configs_have_valid_keys():
    files = [
        *ROOT.glob('configs/synssl/*.py'),
        *ROOT.glob('configs/benchmarks/mini/*.py'),
        *ROOT.glob('configs/selftrain/*_[fh].py'),
    ]
    assert len(files) > 12
    for file in files:
        settings = load_config(file).to_dict()
        read = {k: settings[k] for k in settings if k != 'selftrain'}
        check_new_keys({}, read)


def test_unknown_key_error_lists_valid_keys():
    with pytest.raises(UserError, match='It takes .*weight_decay'):
        load_config(PAPER_CONFIG, {'optim_wrapper.optimizer.xyz': 1})


@pytest.mark.parametrize(
    'key, use',
    [
        ('train_pipeline.0.size', 'train_dataloader.dataset.pipeline'),
        ('vis_backends.0.type', 'visualizer.vis_backends'),
    ],
)
def test_overriding_variable_reports_its_uses(key, use):
    with pytest.raises(UserError, match=f'is a variable.*{use}'):
        load_config(PAPER_CONFIG, {key: 1})


def test_selftrain_stage_overrides_are_validated():
    config = load_config(SEGMENTATION, {'selftrain.photos': 'photos'})
    changes = dict(optim_wrapper=dict(optimizer=dict(lrr=1)))
    with pytest.raises(UserError, match="student.optim_wrapper.*mean 'lr'"):
        build_stage_config(config, changes, 'student')


@pytest.mark.parametrize(
    'line, message',
    [
        ("model = dict(neck=dict(type='DilatedTpo'))", "mean 'DilatedTop'"),
        ('model = dict(neck=dict(chanels=4))', "mean 'channels'"),
        ('model = dict(backbone=dict(_delete_=True))', 'needs a `type`'),
        ('optim_wrapper = dict(optimizer=dict(momentum=-1))', 'SGD.*: -1'),
        ('optim_wrapper = dict(optimizer=dict(lr=(0, 1)))', r'lr is \(0, 1'),
        ('train_cfg = dict(val_interval=0)', 'val_interval is 0'),
        ("randomness = dict(seed='one')", "seed is 'one'"),
        ('val_cfg = None', 'Cannot start.*all None or not None'),
        ("runner_type = 'Other'", "runner_type named 'Other'"),
        ('default_hooks = dict(checkpoint=dict(keep=1))', "argument 'keep'"),
        ('model = 1 / 0', 'child.py: ZeroDivisionError'),
    ],
)
def test_invalid_config_file_exits_with_message(
    small_config, tmp_path, line, message
):
    (tmp_path / 'child.py').write_text(
        f'_base_ = {str(PAPER_CONFIG)!r}\n{line}'
    )
    command = ['train', f'{tmp_path}/child.py', f'--work-dir={tmp_path}/run']
    with pytest.raises(SystemExit, match=message):
        main([*command, *format_cfg_options(SMALL_OPTIONS)])


def test_launcher_without_rank_variable_is_rejected(tmp_path, monkeypatch):
    monkeypatch.delenv('RANK', raising=False)
    command = ['train', str(PAPER_CONFIG), f'--work-dir={tmp_path}']
    with pytest.raises(SystemExit, match='RANK is not set'):
        main([*command, '--launcher=pytorch'])


def test_shipped_config_is_suggested_outside_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(
        UserError, match=f'mean mmsynssl::synssl/{PAPER_CONFIG.name}'
    ):
        load_config(PAPER_CONFIG.relative_to(ROOT))


def test_traceback_variable_disables_error_handler(monkeypatch):
    monkeypatch.setenv('MMSYNSSL_TRACEBACK', '1')
    with pytest.raises(UserError):
        main(['train', 'nowhere.py'])
