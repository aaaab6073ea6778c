# She & Xu (2021) at the paper's scale: SceneNet RGB-D adapted to Places365.
_base_ = [
    '../_base_/models/alexnet_multitask.py',
    '../_base_/datasets/scenenet.py',
    '../_base_/schedules/sgd_50e.py',
    '../_base_/default_runtime.py',
]

# Named hooks merge when a config is inherited, which a list would not.
default_hooks = dict(
    adaptation=dict(
        type='DomainDiscriminator',
        layer='conv5',
        loss_weight=0.05,
        network=dict(type='PatchDiscriminator', channels=512),
        optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4),
        dataloader=dict(
            num_workers=None,
            sampler=dict(type='WholeBatchSampler'),
            collate_fn=dict(type='mmsynssl.collate_views'),
            dataset=dict(
                type='PhotoDataset',
                data_root='{{$MMSYNSSL_DATA:data}}/places365',
                pipeline=_base_.train_pipeline,
            ),
        ),
    ),
    # Set `folder` to a directory of {train,val}/<class>/ to validate by kNN.
    knn=dict(type='KNNHook', folder=None),
)
