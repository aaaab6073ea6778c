# SceneNet RGB-D as the synthetic domain.
train_pipeline = [
    dict(type='ResizeViews', size=256),
    dict(type='CropViews', size=227),
    dict(type='PackViews'),
]
val_pipeline = [
    dict(type='ResizeViews', size=256),
    dict(type='CropViews', size=227, random=False),
    dict(type='PackViews'),
]

train_dataloader = dict(
    global_batch_size=256,  # pairs in one update, on any number of ranks
    num_workers=None,  # the rank's spare cores
    sampler=dict(type='SceneSampler'),
    collate_fn=dict(type='mmsynssl.collate_views'),
    dataset=dict(
        type='SyntheticViewDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/scenenet',
        split='train',
        pairing='views',
        max_yaw=10,
        max_pitch=5,
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    batch_size=16,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    collate_fn=dict(type='mmsynssl.collate_views'),
    dataset=dict(
        type='SyntheticViewDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/scenenet',
        split='val',
        pairs_per_scene=2,
        test_mode=True,
        pipeline=val_pipeline,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='PretextMetric')
test_evaluator = val_evaluator
