"""The configs of the stages of self-training."""

from mmengine import Config

from mmsynssl.workflows.selftrain.labeled_data import (
    get_mix_pipeline,
    iterate_leaf_datasets,
)
from mmsynssl.workflows.selftrain.plan import build_stage_config, plan_stages
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from tests.helpers.selftrain_runs import build_small_config


def test_an_inherited_schedule_is_scaled():
    base = Config(
        dict(
            selftrain={},
            train_dataloader={},
            train_cfg=dict(max_iters=100),
            param_scheduler=[
                dict(type='LinearLR', begin=0, end=10),
                dict(type='MultiStepLR', begin=10, end=100, milestones=[60]),
            ],
        )
    )
    for overrides in dict(length=3), dict(train_cfg=dict(max_iters=300)):
        config = build_stage_config(base, overrides, 'student')
        assert config.train_cfg.max_iters == 300
        assert config.param_scheduler == [
            dict(type='LinearLR', begin=0, end=30),
            dict(type='MultiStepLR', begin=30, end=300, milestones=[180]),
        ]


def test_nested_wrappers_give_their_datasets_and_mix_pipeline():
    first, second = (dict(pipeline=[dict(type=name)]) for name in 'AB')
    mixed = dict(
        dataset=dict(datasets=[first, dict(dataset=second)]),
        pipeline=[dict(type='Mosaic'), dict(type='Flip'), dict(type='Pack')],
        skip_type_keys=['Flip'],
    )
    repeated = dict(dataset=mixed, times=2)
    assert list(iterate_leaf_datasets(repeated)) == [first, second]
    assert get_mix_pipeline(repeated) == [
        dict(type='Mosaic'),
        dict(type='Pack'),
    ]
    assert get_mix_pipeline(first) == []


def test_no_stage_fine_tunes_on_renders_alone(tmp_path):
    options = {
        'train_dataloader.dataset.type': 'mmsynssl.RenderedViewDataset',
        'selftrain': dict(rounds=2, control=True),
    }
    config = build_small_config(tmp_path, tmp_path, options)
    stages = plan_stages(config, SelfTrainingSpec.from_config(config))
    assert [(s.name, s.parent.name) for s in stages[1:]] == [
        ('student', 'teacher'),
        ('student_2', 'student'),
        ('control', 'student_2'),
    ]
