# VOC2007 trainval and test, without pipelines.
_base_ = '../../_base_/default_runtime.py'

default_scope = 'mmdet'
default_hooks = dict(visualization=dict(type='DetVisualizationHook'))
visualizer = dict(type='DetLocalVisualizer')
# Images differ in size, and cuDNN would benchmark its kernels for each.
env_cfg = dict(cudnn_benchmark=False)

images = dict(
    type='mmsynssl.VOCDetDataset',
    data_root='{{$MMSYNSSL_DATA:data}}/VOCdevkit/VOC2007',
)
train_dataloader = dict(
    global_batch_size=2,
    num_workers=2,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        **images,
        ann_file='ImageSets/Main/trainval.txt',
        filter_cfg=dict(filter_empty_gt=True),
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(**images, ann_file='ImageSets/Main/test.txt', test_mode=True),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='mmsynssl.VOC07Metric')
test_evaluator = val_evaluator
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
