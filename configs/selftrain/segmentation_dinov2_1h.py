# The twin of segmentation_1h.py whose student is DINOv2-S itself: more
# accurate, and slower at inference. The second half of its blocks is trained.
_base_ = 'segmentation_1h.py'

model = dict(
    backbone=dict(
        out_indices=(1, 2, 3),
        frozen_stages=2,
        return_input=True,
        init_cfg=dict(checkpoint='timm/vit_small_patch14_dinov2.lvd142m'),
    ),
    decode_head=dict(
        in_channels=[3, 384, 384, 384],
        stem_channels=(16, 32),
        widths=(24, 32, 128),
        depths=(0, 1, 1),
    ),
)

_base_.train_dataloader.dataset.pipeline[1].scale = (252, 196)
_base_.test_dataloader.dataset.pipeline[1].scale = (252, 196)

optim_wrapper = dict(
    optimizer=dict(lr=1e-3),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.03))),
)
train_cfg = dict(max_iters=1000)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, end=40, by_epoch=False),
    dict(type='PolyLR', end=1000, by_epoch=False),
]
default_hooks = dict(logger=dict(interval=50), checkpoint=dict(interval=200))
selftrain = dict(
    finetune=dict(optim_wrapper=dict(optimizer=dict(lr=5e-5))),
)
