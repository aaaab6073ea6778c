# She & Xu's Table 6 in runs of minutes.
config = '../synssl/alexnet_small.py'
options = {
    'train_cfg.max_iters': 600,
    'train_cfg.val_interval': 600,
    'default_hooks.adaptation.dataloader.dataset.data_root': (
        '{{$MMSYNSSL_DATA:data}}/photos/scenes'
    ),
}
seeds = [0, 1, 2]

rows = {
    name: dict(ablation=f'mmsynssl::synssl/ablations/{name}.py')
    for name in (
        'lambda_0p7',
        'no_adaptation',
        'physical_only',
        'contrastive_only',
        'random_frames',
        'lambda_0p0',
        'lambda_0p3',
        'lambda_0p5',
        'lambda_1p0',
    )
}

probes = dict(
    imagenette='{{$MMSYNSSL_DATA:data}}/imagenette',
    scene15='{{$MMSYNSSL_DATA:data}}/scene15',
)
probe_stages = [3, 4]  # conv4 and conv5
metrics = ['linear']
