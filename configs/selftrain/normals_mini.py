# All four stages on small NYUv2 frames, in about ten minutes of one core.
_base_ = ['_mini.py', '../benchmarks/normals/_nyuv2_small.py']

model = dict(
    type='mmsynssl.NormalEstimator',
    data_preprocessor=dict(type='mmsynssl.NormalDataPreProcessor'),
    decode_head=dict(task='normal', num_classes=3, angular=True),
)

load = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadNormals'),
]
pack = dict(type='mmsynssl.PackNormalInputs')
train_pipeline = [
    dict(type='mmsynssl.KeepInMemory', transforms=load),
    _base_.window,
    dict(type='mmsynssl.RandomFlipWithNormals', prob=0.5),
    _base_.colours,
    pack,
]
test_pipeline = [load[0], _base_.shrink, load[1], pack]
train_dataloader = dict(
    global_batch_size=16,
    dataset=dict(pipeline=train_pipeline),
)
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
val_cfg = val_dataloader = val_evaluator = None

train_cfg = dict(max_iters=800)
default_hooks = dict(
    visualization=dict(type='mmsynssl.NormalVisualizationHook')
)
