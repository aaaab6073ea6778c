# Tests why view contrast and adaptation add nothing in table6_small.py, with
# a tuned variant of each and with three times as many steps.
_base_ = 'table6_small.py'

_hook = 'default_hooks.adaptation'
_adam = {
    f'{_hook}.optimizer': dict(
        _delete_=True, type='Adam', lr=1e-3, betas=(0.5, 0.999)
    )
}
_long = {'train_cfg.max_iters': 1800, 'train_cfg.val_interval': 1800}
rows = dict(
    _delete_=True,
    adam_discriminator=_adam,
    adam_discriminator_weight_1={**_adam, f'{_hook}.loss_weight': 1},
    # About as many pixels a step, from the same scenes, to the same head.
    patches_only={
        **_base_.rows.contrastive_only,
        'train_dataloader.dataset.pipeline': [
            dict(type='RandomPatchPairs', size=51, pairs=4),
            dict(type='RandomFlipViews'),
            dict(type='PackViews'),
        ],
    },
    long_lambda_0p7={**_base_.rows.lambda_0p7, **_long},
    long_physical_only={**_base_.rows.physical_only, **_long},
)
