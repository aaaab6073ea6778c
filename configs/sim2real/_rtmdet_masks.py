# RTMDet-Ins: _rtmdet.py with a mask for each box.
_base_ = '_rtmdet.py'

model = dict(
    bbox_head=dict(
        _delete_=True,
        **{
            key: value
            for key, value in _base_.model.bbox_head.items()
            if key not in ('type', 'exp_on_reg')
        },
        type='RTMDetInsSepBNHead',
        pred_kernel_size=1,
    ),
    test_cfg=dict(mask_thr_binary=0.5),
)

train_pipeline = _base_.train_pipeline
train_pipeline[1].update(with_mask=True)
train_pipeline[3].update(recompute_bbox=True)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
# The head needs masks of the size of the padded batch.
model.update(data_preprocessor=dict(pad_mask=True))
