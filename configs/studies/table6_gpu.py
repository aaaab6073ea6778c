# The main rows of table6_small.py at 30 times its samples: 1,125 steps of 256
# pairs from 1,000 scenes. It is sized for ten minutes on one GPU and 16 cores,
# rendering and probes included:
#   mmsynssl study table6_gpu --jobs 5
_base_ = 'table6_small.py'

_real_loader = 'default_hooks.adaptation.dataloader'
options = {
    'train_cfg.max_iters': 1125,
    'train_cfg.val_interval': 1125,
    'train_dataloader.global_batch_size': 256,
    f'{_real_loader}.global_batch_size': 128,
    'auto_scale_lr.base_batch_size': 256,
    # Twice the learning rate of 16 pairs. It is not tuned.
    'optim_wrapper.optimizer.lr': 4e-3,
    **{
        f'{split}_dataloader.dataset.render.scenes': 1000
        for split in ('train', 'val', 'test')
    },
    # A batch costs about 0.3 CPU-seconds, so the cores limit the speed.
    'train_dataloader.num_workers': 4,
    f'{_real_loader}.num_workers': 2,
}
seeds = [0, 1]

rows = dict(
    _delete_=True,
    lambda_0p7=_base_.rows.lambda_0p7,
    no_adaptation=_base_.rows.no_adaptation,
    physical_only=_base_.rows.physical_only,
    contrastive_only=_base_.rows.contrastive_only,
    random_frames=_base_.rows.random_frames,
)
