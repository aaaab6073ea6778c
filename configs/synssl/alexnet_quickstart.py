# Minutes on two cores. It renders its own scenes and downloads nothing.
# To the paper's tasks it adds local contrast and object categories.
_base_ = 'alexnet_small.py'

model = dict(
    data_preprocessor=dict(local_contrast=True),
    physical_heads=dict(
        semantic=dict(
            type='SemanticHead',
            decoder=dict(type='PatchDecoder', scale=1),
            in_index=0,
            loss_weight=1.5,
        ),
    ),
)
train_dataloader = dict(dataset=dict(families=True))
val_dataloader = test_dataloader = dict(dataset=dict(families=True))
optim_wrapper = dict(optimizer=dict(lr=4e-3))
