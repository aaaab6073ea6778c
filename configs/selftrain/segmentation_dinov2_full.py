# segmentation_dinov2_1h.py for a GPU: DINOv2-B as teacher and student, with
# all blocks trained at 518 x 392. It has not been run in full.
_base_ = 'segmentation_dinov2_1h.py'

weights = dict(checkpoint='timm/vit_base_patch14_dinov2.lvd142m')
model = dict(
    backbone=dict(frozen_stages=0, init_cfg=weights),
    decode_head=dict(in_channels=[3, 768, 768, 768]),
)

_base_.train_dataloader.dataset.pipeline[1].scale = (518, 392)
_base_.test_dataloader.dataset.pipeline[1].scale = (518, 392)
teacher = _base_.selftrain.teacher
teacher.train_dataloader.dataset.pipeline[1].scale = (672, 504)
teacher.test_dataloader.dataset.pipeline[1].scale = (672, 504)
teacher.model.backbone.init_cfg.update(weights)
teacher.model.decode_head.in_channels = [768]

train_dataloader = dict(global_batch_size=16)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.01))),
)
selftrain = dict(count=None, flip=True, student=dict(length=16))
