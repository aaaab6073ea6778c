# 50 epochs of a million pairs, 256 at a time over all ranks.
train_cfg = dict(
    type='IterBasedTrainLoop',
    max_iters=50 * 1_000_000 // 256,
    val_interval=4000,
)
val_cfg = dict()
test_cfg = dict()

optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=5e-4),
)
# The schedule ends at train_cfg.max_iters.
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
auto_scale_lr = dict(enable=False, base_batch_size=256)
