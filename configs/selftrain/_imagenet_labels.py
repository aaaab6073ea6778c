# VGG-16 as torchvision trained it on ImageNet's labels, without BatchNorm.
imagenet_labels = dict(
    data_preprocessor=dict(std=[58.395, 57.12, 57.375]),
    backbone=dict(
        batch_norm=False,
        init_cfg=dict(
            type='mmsynssl.TorchvisionVGG',
            checkpoint='{{$MMSYNSSL_DATA:data}}/vgg16-397923af.pth',
        ),
    ),
)
