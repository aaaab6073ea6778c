default_scope = 'mmsynssl'
runner_type = 'mmsynssl.Runner'

default_hooks = dict(
    timer=dict(type='IterTimerHook'),
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    param_scheduler=dict(type='ParamSchedulerHook'),
    checkpoint=dict(
        type='CheckpointHook', by_epoch=False, interval=2000, max_keep_ckpts=2
    ),
    sampler_seed=dict(type='DistSamplerSeedHook'),
)

# BatchNorm uses the statistics of all ranks, on GPUs and on CPUs.
sync_bn = 'torch'

env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0),
    # Ranks without GPUs use gloo. They may wait long for each other while
    # data is indexed or rendered.
    dist_cfg=dict(backend='nccl', timeout=3600),
)

vis_backends = [dict(type='LocalVisBackend')]
visualizer = dict(type='Visualizer', vis_backends=vis_backends)
log_processor = dict(
    by_epoch=False,
    window_size=50,
    mean_pattern='.*(loss|time|grad_norm|accuracy).*',
)
log_level = 'INFO'

load_from = None
resume = False
randomness = dict(seed=0, deterministic=False)
