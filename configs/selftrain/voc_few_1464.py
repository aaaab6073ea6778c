# segmentation_dinov2_full.py on VOC 2012's 1,464 finely labeled images, with
# the images of SBD as unlabeled data. It has not been run.
_base_ = 'segmentation_dinov2_full.py'

model = dict(decode_head=dict(num_classes=21))
images = dict(
    _delete_=True,
    type='mmsynssl.VOCSegDataset',
    data_root='{{$MMSYNSSL_DATA:data}}',
)
train_dataloader = dict(
    dataset=dict(
        images,
        split='train',
        pipeline=_base_.train_dataloader.dataset.pipeline,
    )
)
test_dataloader = dict(
    dataset=dict(
        images,
        split='val',
        test_mode=True,
        pipeline=_base_.test_dataloader.dataset.pipeline,
    )
)
# The workflow excludes those of SBD's images that are in VOC's validation set.
selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/benchmark_RELEASE/dataset/img',
    teacher=dict(
        model=dict(decode_head=dict(num_classes=21)),
        train_cfg=dict(max_iters=1000),
    ),
)
