# teacher_1h.py at full scale, for GPUs: adapters in every block, a wider head,
# larger images and more rooms.
_base_ = 'teacher_1h.py'

model = dict(
    backbone=dict(adapter_rank=32, adapter_layers='blocks'),
    decode_head=dict(
        stem_channels=(24, 48, 64),
        widths=(32, 64, 128, 256),
        depths=(1, 1, 2, 3),
        edge_dilations=(6, 3, 1),
    ),
)

rooms = dict(render=dict(scenes=20_000, size=(320, 240)), holdout_every=500)
train_pipeline = _base_.train_pipeline
train_pipeline[1].update(scale=(280, 210))
test_pipeline = [
    _base_.load,
    dict(_base_.resize, scale=(336, 252)),
    _base_.pack,
]
train_dataloader = dict(
    global_batch_size=64, dataset=dict(**rooms, pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(**rooms, pipeline=test_pipeline))
test_dataloader = val_dataloader

optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(min_side=33, lr=0.003),  # adapters are left to AdamW
)
train_cfg = dict(max_iters=40_000, val_interval=5000)
auto_scale_lr = dict(base_batch_size=64)
default_hooks = dict(checkpoint=dict(interval=2000))
