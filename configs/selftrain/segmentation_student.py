# PseudoLabel on its own: a student learns from the model that
# `mmsynssl train configs/selftrain/segmentation_mini.py` leaves.
_base_ = 'segmentation_mini.py'

selftrain = None
model = dict(
    _delete_=True,
    type='mmsynssl.PseudoLabel',
    student=_base_.model,
    teacher=_base_.model,
    teacher_checkpoint='work_dirs/segmentation_mini',
    flip=True,
)
# Every image of `photos` is used, so it must hold no test image. The masks are
# of NYUv2's test frames, and its training frames show other rooms.
train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='mmsynssl.PseudoLabelDataset',
        photos='{{$MMSYNSSL_DATA:data}}/nyuv2/train/img',
        pipeline=_base_.train_pipeline,
        teacher_pipeline=_base_.test_pipeline,
        metainfo=_base_.train_dataloader.dataset.metainfo,
    )
)
train_cfg = dict(max_iters=2100)
# With the teacher's seed, the student would get the teacher's initial weights.
randomness = dict(seed=1)
