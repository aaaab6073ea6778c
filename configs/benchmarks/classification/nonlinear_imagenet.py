# Table 3: the layers above conv4, and those above conv5, trained from
# scratch as in Gidaris et al. (2018).
_base_ = 'linear_imagenet.py'

model = dict(
    backbone=dict(out_indices=(-2, -1)),
    head=dict(type='mmsynssl.NonLinearProbes', rates=(1,)),
)

train_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(type='ResizeEdge', scale=256, backend='pillow'),
    dict(type='RandomCrop', crop_size=224),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(type='ResizeEdge', scale=256, backend='pillow'),
    dict(type='CenterCrop', crop_size=224),
    dict(type='PackInputs'),
]
train_dataloader = dict(
    global_batch_size=192, dataset=dict(pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

# 40 epochs of 6,673 steps.
train_cfg = dict(max_iters=266_920)
optim_wrapper = dict(optimizer=dict(nesterov=True))
param_scheduler = [
    dict(type='StepLR', by_epoch=False, step_size=66_730, gamma=0.2)
]
auto_scale_lr = dict(base_batch_size=192)
