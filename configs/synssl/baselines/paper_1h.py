# She & Xu's network, losses, optimizer and augmentation at 99 pixels, for as
# long as alexnet_1h.py takes.
_base_ = '../alexnet_scenenet.py'

model = dict(data_preprocessor=dict(input_size=99))

scenes = dict(
    data_root=None,
    render=dict(scenes=250, pairs=16, size=(128, 96), seed=0, quality='draft'),
)
train_pipeline = [
    dict(type='ResizeViews', size=112),
    dict(type='CropViews', size=99),
    dict(type='PackViews'),
]
train_dataloader = dict(
    global_batch_size=16,
    dataset=dict(**scenes, pipeline=train_pipeline),
)
val_cfg = val_dataloader = val_evaluator = None
test_cfg = test_dataloader = test_evaluator = None

train_cfg = dict(max_iters=1200)
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(
    checkpoint=dict(interval=250),
    adaptation=dict(
        dataloader=dict(
            dataset=dict(
                data_root='{{$MMSYNSSL_DATA:data}}/photos/scenes',
                pipeline=train_pipeline,
            ),
        ),
    ),
)
