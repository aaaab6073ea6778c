# A linear head on frozen DINOv2-S labels the images for a ConvNeXt-Atto, in an
# hour on two cores. The top-level keys describe the student. `--data` replaces
# the datasets and `num_classes`, and fits each `scale` to the images' shape.
_base_ = '../benchmarks/_mmseg_runtime.py'

preprocessor = dict(
    type='SegDataPreProcessor',
    mean=[0, 0, 0],
    std=[255, 255, 255],
    bgr_to_rgb=True,
    size_divisor=1,
)
loss = dict(type='mmsynssl.BalancedCrossEntropyLoss')
model = dict(
    type='EncoderDecoder',
    data_preprocessor=preprocessor,
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        out_indices=None,
        frozen_stages=1,
        init_cfg=dict(
            type='Pretrained', checkpoint='timm/convnext_atto.d2_in1k'
        ),
    ),
    decode_head=dict(
        type='mmsynssl.PyramidHead',
        in_channels=[40, 80, 160, 320],
        widths=(32, 64, 128, 160),
        depths=(1, 1, 1, 2),
        num_classes=2,
        loss_decode=loss,
    ),
    test_cfg=dict(mode='whole'),
)

load = [dict(type='mmsynssl.LoadUprightImage'), dict(type='mmsynssl.LoadMask')]
pack = dict(type='PackSegInputs')
train_dataloader = dict(
    global_batch_size=8,
    num_workers=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        type='mmsynssl.MaskDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/segmentation',
        class_file='classes.txt',
        data_prefix=dict(img_path='images/train', seg_map_path='masks/train'),
        pipeline=[
            dict(type='mmsynssl.KeepInMemory', transforms=load),
            dict(
                type='mmsynssl.RandomWindow', scale=(224, 160), sides=(0.6, 1)
            ),
            dict(type='RandomFlip', prob=0.5),
            # The head's output is coarser still, and the loss costs a quarter.
            dict(type='SegRescale', scale_factor=0.5),
            pack,
        ],
    ),
)
resize = dict(type='mmsynssl.ResizeWithLabels', scale=(224, 160))
test_dataloader = dict(
    batch_size=1,
    num_workers=None,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        train_dataloader['dataset'],
        data_prefix=dict(img_path='images/val', seg_map_path='masks/val'),
        test_mode=True,
        pipeline=[load[0], resize, load[1], pack],
    ),
)
test_evaluator = dict(type='IoUMetric')
val_cfg = None

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=2e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15))),
)
train_cfg = dict(type='IterBasedTrainLoop', max_iters=4000)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, end=160, by_epoch=False),
    dict(type='PolyLR', end=4000, by_epoch=False),
]
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(interval=500))
env_cfg = dict(channels_last=True)

teacher_resize = dict(resize, scale=(448, 336))
teacher = dict(
    model=dict(
        _delete_=True,
        type='EncoderDecoder',
        data_preprocessor=preprocessor,
        backbone=dict(
            type='mmsynssl.TransferBackbone',
            frozen_stages='all',
            init_cfg=dict(
                type='Pretrained',
                checkpoint='timm/vit_small_patch14_dinov2.lvd142m',
            ),
        ),
        decode_head=dict(
            type='mmsynssl.PixelNetHead',
            in_channels=[384],
            hidden_layers=0,
            pixels=512,
            top_dropout=0.2,
            hidden_std=0.001,
            num_classes=2,
            loss_decode=loss,
        ),
        test_cfg=dict(mode='whole'),
    ),
    # Without random transforms, DINOv2 runs once for each labeled image.
    custom_hooks=[dict(type='mmsynssl.FeatureCacheHook')],
    train_dataloader=dict(
        dataset=dict(
            pipeline=[
                dict(type='mmsynssl.KeepInMemory', transforms=load),
                teacher_resize,
                pack,
            ]
        )
    ),
    test_dataloader=dict(
        dataset=dict(pipeline=[load[0], teacher_resize, load[1], pack])
    ),
    # With no setting of the student's, other students reuse its labels.
    optim_wrapper=dict(
        _delete_=True,
        type='OptimWrapper',
        optimizer=dict(type='AdamW', lr=3e-4, weight_decay=0.05, fused=True),
    ),
    train_cfg=dict(max_iters=200),
)

selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/segmentation/photos',
    count=1000,  # labeling more would not fit the hour
    mode='offline',
    labeled_fraction=0.125,
    strong_views=True,
    cutmix_prob=0.5,
    skip=['teacher_ft'],
    control=True,
    teacher=teacher,
    finetune=dict(length=0.015, optim_wrapper=dict(optimizer=dict(lr=1e-4))),
)
