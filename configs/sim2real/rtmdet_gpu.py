# rtmdet_2h.py with ResNet-50 and 50,000 renders of 640 x 480 pixels, for GPUs.
_base_ = ['_rtmdet_gpu.py', '_stages.py']

sim2real = dict(
    scenes=1250,
    test_scenes=10,
    render=dict(size=(640, 480)),
    source=dict(train_cfg=dict(max_iters=20000)),
    adapted=dict(
        train_cfg=dict(max_iters=10000),
        optim_wrapper=dict(optimizer=dict(lr=5e-4)),
    ),
    pseudo_label=dict(ema_decay=0.9996, views=2),
)
