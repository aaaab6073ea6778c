# The detection column of She & Xu's Table 4.
_base_ = '_voc07.py'

model = dict(
    type='FastRCNN',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        pad_value=0.45,
    ),
    backbone=dict(
        type='mmsynssl.PaddedBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        out_indices=(4,),
        padding=(15, 15),  # RoIPool expects conv5's cell i at pixel 16 i
        fold_bn=True,
        rescale=True,
        frozen_stages=1,
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(
            type='mmsynssl.Float32RoIExtractor',
            roi_layer=dict(type='RoIPool', output_size=6),
            out_channels=256,
            featmap_strides=[16],
        ),
        bbox_head=dict(
            type='mmsynssl.DropoutBBoxHead',
            in_channels=256,
            fc_out_channels=4096,
            roi_feat_size=6,
            num_classes=20,
            bbox_coder=dict(
                type='DeltaXYWHBBoxCoder', target_stds=[0.1, 0.1, 0.2, 0.2]
            ),
            loss_bbox=dict(type='SmoothL1Loss', beta=1.0),
        ),
    ),
    train_cfg=dict(
        rcnn=dict(
            assigner=dict(
                type='MaxIoUAssigner',
                pos_iou_thr=0.5,
                neg_iou_thr=(0.1, 0.5),
                match_low_quality=False,
            ),
            sampler=dict(type='RandomSampler', num=64, pos_fraction=0.25),
            pos_weight=-1,
        )
    ),
    test_cfg=dict(
        rcnn=dict(
            score_thr=1e-3,
            nms=dict(type='nms', iou_threshold=0.3),
            max_per_img=100,
        )
    ),
)

train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='LoadProposals'),
    dict(type='LoadAnnotations'),
    dict(
        type='ProposalBroadcaster',
        transforms=[
            dict(
                type='RandomChoiceResize',
                scales=[(2000, size) for size in (480, 576, 688, 864, 1200)],
                keep_ratio=True,
            ),
            dict(type='RandomFlip', prob=0.5),
        ],
    ),
    dict(type='PackDetInputs'),
]
# Boxes are scored at the original size, so they are loaded after the resize.
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='LoadProposals'),
    dict(
        type='ProposalBroadcaster',
        transforms=[dict(type='Resize', scale=(1000, 600), keep_ratio=True)],
    ),
    dict(type='LoadAnnotations'),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(
    dataset=dict(
        proposal_file='selective_search_data/voc_2007_trainval.mat',
        search=dict(side=500),
        keep_difficult=True,
        pipeline=train_pipeline,
    )
)
val_dataloader = dict(
    dataset=dict(
        proposal_file='selective_search_data/voc_2007_test.mat',
        search=dict(side=500),
        pipeline=test_pipeline,
    )
)
test_dataloader = val_dataloader

train_cfg = dict(
    type='IterBasedTrainLoop', max_iters=200_000, val_interval=40_000
)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2, bias_decay_mult=0),
)
param_scheduler = [dict(type='StepLR', by_epoch=False, step_size=80_000)]
auto_scale_lr = dict(enable=False, base_batch_size=2)
