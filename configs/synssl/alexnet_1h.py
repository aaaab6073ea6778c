# Our best AlexNet for an hour on two cores, rendering included. Patches of
# real images are contrasted in place of views, and in place of adaptation.
_base_ = 'alexnet_quickstart.py'

model = dict(
    contrastive_head=None,
    physical_heads=dict(contour=dict(loss_weight=3)),
    patch_head=dict(
        type='ContrastiveHead', hidden_channels=512, out_channels=128
    ),
    # At 1, its gradient is three times that of all other tasks together.
    patch_weight=0.3,
)
default_hooks = dict(adaptation=None)

# No task compares a pair's views, so a larger rotation adds variety.
render = dict(scenes=800, pairs=12, size=(160, 120), max_yaw=30)
train_dataloader = dict(
    dataset=dict(
        render=render,
        pipeline=[
            dict(type='RandomResizedCropViews', size=99, sides=(0.6, 1.0)),
            dict(type='RandomFlipViews', together=False),
            dict(type='RandomToneViews', strength=0.2),
            dict(type='PackViews', target_size=44),
        ],
        patch_items=3,
        patches=dict(
            type='PhotoDataset',
            data_root='{{$MMSYNSSL_DATA:data}}/photos/scenes',
            pipeline=[
                dict(type='RandomPatchPairs', size=51, pairs=2),
                dict(type='RandomFlipViews'),
                dict(type='RandomToneViews', strength=0.4),
                dict(type='PackViews'),
            ],
        ),
    ),
)
val_dataloader = test_dataloader = dict(dataset=dict(render=render))

optim_wrapper = dict(optimizer=dict(weight_decay=0.1))
train_cfg = dict(max_iters=3500, val_interval=700)
