# Selects the optimizer and learning rate of the SimCLR baseline. Run it with
# --train-only.
config = '../synssl/baselines/simclr_1h.py'
options = {'train_cfg.max_iters': 150}
seeds = [0]

_lars = dict(_delete_=True, type='LARS', weight_decay=1e-6, momentum=0.9)
_adamw = dict(_delete_=True, type='AdamW', weight_decay=0.05)
_key = 'optim_wrapper.optimizer'
rows = dict(
    lars_0p3={_key: dict(_lars, lr=0.3)},
    lars_1p2={_key: dict(_lars, lr=1.2)},
    lars_4p8={_key: dict(_lars, lr=4.8)},
    adamw_0p0005={_key: dict(_adamw, lr=5e-4)},
    adamw_0p002={_key: dict(_adamw, lr=2e-3)},
)

probes = dict(
    imagenette='{{$MMSYNSSL_DATA:data}}/imagenette',
    scene15='{{$MMSYNSSL_DATA:data}}/scene15',
)
probe_size = 99
probe_images = 2500
probe_stages = [2, 3]  # conv3 and conv4
metrics = ['linear']
