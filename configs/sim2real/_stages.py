# What `mmsynssl sim2real` renders, and how it adapts a detector.
sim2real = dict(
    scenes=150,
    test_scenes=5,
    render=dict(views=40, size=(320, 240)),
    length=1,
    source=dict(train_cfg=dict(max_iters=3000)),
    adapted=dict(
        train_cfg=dict(max_iters=600),
        optim_wrapper=dict(optimizer=dict(lr=1e-3)),
    ),
    # The teacher reads a whole image, which costs more than a crop costs the
    # student, so each of its passes labels four crops.
    pseudo_label=dict(
        threshold=0.4,
        relative_threshold=0.9,
        ignore_threshold=0.3,
        ema_decay=0.994,
        views=4,
        real_fraction=0.5,
    ),
)
