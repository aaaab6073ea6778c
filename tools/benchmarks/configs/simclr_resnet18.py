# The `resnet18` row.
_base_ = 'simclr_alexnet.py'

model = dict(
    data_preprocessor=dict(input_size=224),
    backbone=dict(type='mmpretrain.ResNet', depth=18),
)
_base_.train_dataloader.dataset.pipeline[0].size = 224
