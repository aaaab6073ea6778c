# Rendered rooms with varied cameras. Every 50th scene is for validation.
_base_ = '../benchmarks/_mmseg_runtime.py'

rooms = dict(
    type='mmsynssl.RenderedViewDataset',
    render=dict(
        scenes=300,
        pairs=8,
        size=(256, 192),
        quality='draft',
        fov=(52, 85),
        roll=(-6, 6),
        pitch=(-32, 6),
        camera_height=(0.9, 1.8),
        max_yaw=45,  # the two views of a pair differ as much as possible
        max_pitch=10,
    ),
    holdout_every=50,
)
load = dict(type='mmsynssl.LoadRenderedView', maps=('depth', 'normal'))
pack = dict(type='mmsynssl.PackGeometryInputs')
window = dict(
    type='mmsynssl.RandomWindow',
    scale=(224, 168),
    sides=(0.7, 1),
    stretch=1.05,
)
train_pipeline = [
    load,
    window,
    dict(type='mmsynssl.RandomFlipWithNormals', prob=0.5),
    dict(type='mmsynssl.RandomGain', gains=(0.85, 1.15), tone=1.4),
    dict(type='mmsynssl.RandomCameraArtifacts'),
    pack,
]
# A ViT resolves more at a larger size than it was trained at.
resize = dict(type='mmsynssl.ResizeImage', scale=(280, 210), keep_ratio=True)

train_dataloader = dict(
    global_batch_size=8,
    num_workers=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(**rooms, split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        **rooms, split='val', test_mode=True, pipeline=[load, resize, pack]
    ),
)
test_dataloader = val_dataloader
val_evaluator = [
    dict(type='mmsynssl.NormalMetric'),
    dict(type='mmsynssl.DepthMetric'),
]
test_evaluator = val_evaluator
default_hooks = dict(
    visualization=dict(type='mmsynssl.GeometryVisualizationHook')
)
