# Table 1, h+FT: a million unlabeled images, and a longer student schedule.
_base_ = 'normals_g.py'

selftrain = dict(
    count=1_000_000,
    student=dict(
        train_cfg=dict(max_iters=430_000),
        param_scheduler=[
            dict(type='StepLR', step_size=200_000, by_epoch=False)
        ],
    ),
)
