# student_1h.py on NYUv2's training images, with its control, tested on NYUv2.
# The control is selected on every 16th training frame.
_base_ = ['student_1h.py', '_nyuv2.py']

model = dict(fov=56.8)

teacher_pipeline = [_base_.load_image, _base_.resize, *_base_.load_labels]
test_dataloader = dict(dataset=dict(_base_.nyuv2, pipeline=teacher_pipeline))

pipeline = [_base_.load_image, _base_.test_pipeline[1], *_base_.load_labels]
val_dataloader = dict(
    dataset=dict(
        _base_.nyuv2,
        data_root='{{$MMSYNSSL_DATA:data}}/nyuv2/train',
        indices=list(range(0, 795, 16)),
        pipeline=teacher_pipeline,
    )
)
selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/nyuv2/train/img_large',
    control=True,
    metric='plane-fit-small/non-black/mean',
    student=dict(
        val_dataloader=dict(dataset=dict(pipeline=pipeline)),
        test_dataloader=dict(dataset=dict(pipeline=pipeline)),
    ),
)
