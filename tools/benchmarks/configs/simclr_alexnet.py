# Plain SimCLR on a directory of images, in color: the `alexnet` row.
_base_ = [
    '../../../configs/_base_/schedules/sgd_50e.py',
    '../../../configs/_base_/default_runtime.py',
]

model = dict(
    type='MultiTaskSSL',
    data_preprocessor=dict(
        input_size=227,
        grey=False,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
    ),
    backbone=dict(type='AlexNet'),
    contrastive_head=dict(type='ContrastiveHead', out_channels=128),
    physical_weight=0,
)
train_dataloader = dict(
    batch_size=32,
    num_workers=4,
    sampler=dict(type='WholeBatchSampler'),
    collate_fn=dict(type='mmsynssl.collate_views'),
    dataset=dict(
        type='PhotoDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/imagenet/train',
        views=2,
        cache=False,  # as for a dataset too large for memory
        pipeline=[
            dict(type='RandomAreaCropViews', size=227),
            dict(type='RandomFlipViews', together=False),
            dict(type='ColorJitterViews'),
            dict(type='RandomGreyViews'),
            dict(type='RandomBlurViews'),
            dict(type='PackViews'),
        ],
    ),
)
val_cfg = test_cfg = None
