# Table 3, "+ Final": voc_h.py's model teaches a new student from scratch.
_base_ = 'voc_scratch.py'

selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/imagenet/train',
    count=1_000_000,
    teacher_checkpoint='work_dirs/voc_h',
    student=dict(
        train_cfg=dict(max_iters=300_000),
        param_scheduler=[
            dict(type='StepLR', step_size=250_000, by_epoch=False)
        ],
    ),
)
