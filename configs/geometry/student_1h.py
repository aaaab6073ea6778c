# Distills the teacher into a ConvNeXt-Atto on unlabeled images, in an hour on
# two cores. The top-level keys describe the teacher. `model.fov` is the field
# of view of the images along their longer edge.
_base_ = 'teacher_1h.py'

train_pipeline = [
    _base_.load,
    dict(_base_.window, scale=(192, 144), sides=(0.6, 1)),
    *_base_.train_pipeline[2:],
]
test_pipeline = [
    _base_.load,
    dict(_base_.resize, scale=(192, 144)),
    _base_.pack,
]
student = dict(
    model=dict(
        backbone=dict(
            _delete_=True,
            type='mmsynssl.TransferBackbone',
            out_indices=None,
            frozen_stages=1,
            init_cfg=dict(
                type='Pretrained', checkpoint='timm/convnext_atto.d2_in1k'
            ),
        ),
        decode_head=dict(
            stem_channels=(), widths=(24, 48, 96, 160), depths=(1, 1, 2, 3)
        ),
    ),
    train_dataloader=dict(
        global_batch_size=16, dataset=dict(pipeline=train_pipeline)
    ),
    val_dataloader=dict(dataset=dict(pipeline=test_pipeline)),
    test_dataloader=dict(dataset=dict(pipeline=test_pipeline)),
    optim_wrapper=dict(
        paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5)))
    ),
    train_cfg=dict(max_iters=3000, val_interval=1500),
    auto_scale_lr=dict(base_batch_size=16),
    env_cfg=dict(channels_last=True, fast_convolutions=False),
)

selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/photos',
    count=2000,  # labeling more would not fit the hour
    teacher_checkpoint='geometry-small',
    stored_teacher=True,
    mode='offline',
    labeled_fraction=0.25,
    student=student,
    metric='rendered/valid/mean',
)
