# segmentation_1h.py for a GPU: DINOv2-B as the teacher, larger inputs,
# every unlabeled image, and a longer schedule. It has not been run in full.
_base_ = 'segmentation_1h.py'

_base_.train_dataloader.dataset.pipeline[1].scale = (512, 384)
_base_.test_dataloader.dataset.pipeline[1].scale = (512, 384)
teacher = _base_.selftrain.teacher
teacher.train_dataloader.dataset.pipeline[1].scale = (672, 504)
teacher.test_dataloader.dataset.pipeline[1].scale = (672, 504)
teacher.model.backbone.init_cfg.checkpoint = (
    'timm/vit_base_patch14_dinov2.lvd142m'
)
teacher.model.decode_head.in_channels = [768]

train_dataloader = dict(global_batch_size=16)
optim_wrapper = dict(type='AmpOptimWrapper')
selftrain = dict(count=None, flip=True, student=dict(length=8))
