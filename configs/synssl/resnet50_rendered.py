# The one-hour recipe's tasks with a ResNet-50, for 8 GPUs. It is untested:
# its learning rate, schedule and sizes are common values, and are not tuned.
#   mmsynssl render data/rendered --scenes 17000 --pairs 150 --size 320x240
_base_ = 'alexnet_1h.py'

model = dict(
    data_preprocessor=dict(input_size=224),
    backbone=dict(
        _delete_=True,
        type='mmpretrain.ResNet',
        depth=50,
        out_indices=(0, 1, 2, 3),
    ),
    neck=dict(channels=512, skips=[2, 1], skip_channels=[256, 128]),
    physical_heads=dict(semantic=dict(in_index=1)),
    patch_head=dict(hidden_channels=2048),
)

rendered = dict(data_root='{{$MMSYNSSL_DATA:data}}/rendered', render=None)
_views = _base_.train_dataloader.dataset
_views.pipeline[0].size = 224
_views.pipeline[-1].target_size = 112
_views.patches.pipeline[0].size = 96
_views.patches.data_root = '{{$MMSYNSSL_DATA:data}}/places365'
train_dataloader = dict(global_batch_size=256, dataset=rendered)
val_dataloader = test_dataloader = dict(
    num_workers=2,
    dataset=dict(
        **rendered,
        pairs_per_scene=2,
        pipeline=[
            dict(type='ResizeViews', size=224),
            dict(type='PackViews', target_size=112),
        ],
    ),
)

optim_wrapper = dict(optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05))
_base_.param_scheduler[0].end = 5000
train_cfg = dict(max_iters=200_000, val_interval=4000)
auto_scale_lr = dict(base_batch_size=256)
default_hooks = dict(checkpoint=dict(interval=2000))
