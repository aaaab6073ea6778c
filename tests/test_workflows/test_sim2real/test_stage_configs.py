import pytest

from mmsynssl.apis import load_config
from mmsynssl.utils import UserError
from mmsynssl.workflows.sim2real import plan, report
from mmsynssl.workflows.spec import parse_spec
from tests.helpers.runs import ROOT

CONFIGS = ROOT / 'configs/sim2real'


def plan_configs(path, options=None):
    config = load_config(CONFIGS / path, dict(options or {}, work_dir='out'))
    spec = parse_spec(
        plan.Sim2RealSpec, config.get('sim2real', {}), 'sim2real'
    )
    stages = plan.plan_stages(config, spec, '/meshes', ['a', 'b', 'c'])
    adapted = plan.build_adaptation_config(stages['adapted'], spec, 'a.json')
    return stages['source'], adapted


@pytest.mark.parametrize(
    'path', sorted(CONFIGS.rglob('[!_]*.py')), ids=lambda path: path.stem
)
def test_shipped_configs_keep_renders_apart_and_end_their_schedule(path):
    source, adapted = plan_configs(path)
    training = source.train_dataloader.dataset.render
    test = source.test_dataloader.dataset.render
    assert training.objects == test.objects == '/meshes'
    assert training.get('seed', 0) != test.seed
    assert source.model.bbox_head.num_classes == 3
    for config in source, adapted:
        assert config.param_scheduler[-1].end == config.train_cfg.max_iters
    if path.parent.name == 'ablations':
        assert source.to_dict() == plan_configs('rtmdet_2h.py')[0].to_dict()


def test_length_scales_scenes_and_steps():
    options = {
        'sim2real.scenes': 50,
        'sim2real.source.train_cfg.max_iters': 700,
    }
    source, _ = plan_configs(
        'rtmdet_2h.py', options | {'sim2real.length': 0.1}
    )
    assert source.train_dataloader.dataset.render.scenes == 5
    assert source.train_cfg.max_iters == 70


def test_student_batch_keeps_its_size():
    options = {
        'train_dataloader.global_batch_size': 24,
        'sim2real.pseudo_label.real_fraction': 0.25,
        'sim2real.pseudo_label.views': 3,
    }
    loader = plan_configs('rtmdet_2h.py', options)[1].train_dataloader
    assert loader.global_batch_size == 20
    assert tuple(loader.sampler.source_ratio) == (18, 2)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'sim2real.pseudo_label.real_fraction': 1}, 'real_fraction'),
        ({'sim2real.scenes': 0}, 'scenes'),
        ({'sim2real.render.colors': 'blue'}, 'colors'),
        ({'train_dataloader.dataset.type': 'CocoDataset'}, 'not a config for'),
    ],
)
def test_invalid_settings_are_rejected(options, message):
    with pytest.raises(UserError, match=message):
        plan_configs('rtmdet_2h.py', options)


def test_table_scores_a_stage_without_detections_as_zero():
    metrics = {'coco/bbox_mAP_50': 0.712, 'coco/a_precision': 0.4}
    scores = dict(source=dict(real={}), adapted=dict(real=metrics))
    assert report.build_table(scores, ['a', 'b'], '').rows == [
        ['Real images: AP50', '0.0', '71.2'],
        ['Real images: AP', '0.0', '0.0'],
        ['Real images: AP of a', '0.0', '40.0'],
    ]
    assert report.is_worse_on_real_images(scores, 'source', 'adapted')
    assert not report.is_worse_on_real_images(scores, 'adapted', 'source')
