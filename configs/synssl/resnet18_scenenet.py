# The paper's recipe with one of mmpretrain's backbones in place of AlexNet.
_base_ = 'alexnet_scenenet.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='mmpretrain.ResNet',
        depth=18,
        out_indices=(0, 1, 2, 3),
    ),
    neck=None,
)
default_hooks = dict(adaptation=dict(layer='layer4'))
