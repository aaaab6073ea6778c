# Normals on NYUv2 at 168 x 128, with a narrow decoder.
_base_ = ['../normals/_fcn.py', '../normals/_nyuv2_small.py']

model = dict(
    decode_head=dict(channels=256, skips=[1], skip_channels=[64], scale=1)
)
train_cfg = dict(max_iters=300)
optim_wrapper = dict(
    optimizer=dict(
        type='mmsynssl.ConvMuon', lr=2e-3, betas=(0.9, 0.98), weight_decay=0.05
    )
)
auto_scale_lr = dict(base_batch_size=8)
