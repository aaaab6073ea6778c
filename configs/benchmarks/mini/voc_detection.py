# Fast R-CNN on 435 and 321 images of VOC2012, at a third of the scale. The
# first run also computes their proposals, at a long edge of 200 pixels.
_base_ = '../detection/fast_rcnn_alexnet_voc07.py'

model = dict(
    backbone=dict(fold_bn=False, rescale=False, frozen_stages=0),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(output_size=3)),
        bbox_head=dict(
            roi_feat_size=3, fc_out_channels=256, dropout_ratio=0.0
        ),
    ),
)

train_pipeline = _base_.train_pipeline
train_pipeline[3].transforms[0].scales = [
    (320, size) for size in (144, 160, 192)
]
test_pipeline = _base_.test_pipeline
test_pipeline[2].transforms[0].scale = (320, 160)
images = dict(
    data_root='{{$MMSYNSSL_DATA:data}}/VOCdevkit/VOC2012',
    proposal_file=None,
    search=dict(side=200),
)
train_dataloader = dict(
    num_workers=None,
    dataset=dict(
        **images, ann_file='ImageSets/Main/train.txt', pipeline=train_pipeline
    ),
)
val_dataloader = dict(
    num_workers=0,
    dataset=dict(
        **images, ann_file='ImageSets/Main/val.txt', pipeline=test_pipeline
    ),
)
test_dataloader = val_dataloader

train_cfg = dict(max_iters=500)
optim_wrapper = dict(
    _delete_=True,
    type='AmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=3e-4, weight_decay=0.05),
)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
