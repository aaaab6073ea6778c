# student_1h.py at full scale, for the teacher of teacher_gpu.py.
_base_ = 'teacher_gpu.py'

student = dict(
    model=dict(
        backbone=dict(
            _delete_=True,
            type='mmsynssl.TransferBackbone',
            out_indices=None,
            init_cfg=dict(
                type='Pretrained', checkpoint='timm/convnext_atto.d2_in1k'
            ),
        ),
        decode_head=dict(
            stem_channels=(),
            edge_dilations=(),
            widths=(32, 64, 128, 192),
            depths=(1, 2, 2, 3),
        ),
    ),
    optim_wrapper=dict(
        paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5)))
    ),
    env_cfg=dict(channels_last=True),
    length=2,
)

selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/photos',
    teacher_checkpoint='work_dirs/teacher_gpu',
    mode='online',
    labeled_fraction=0.33,
    student=student,
    metric='rendered/valid/mean',
)
