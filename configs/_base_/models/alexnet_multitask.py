# She & Xu's network, with Ren & Lee's top and decoders.
model = dict(
    type='MultiTaskSSL',
    data_preprocessor=dict(type='ViewPreprocessor', input_size=227, grey=True),
    backbone=dict(type='AlexNet'),
    neck=dict(type='DilatedTop', channels=4096),
    contrastive_head=dict(
        type='ContrastiveHead',
        hidden_channels=2048,
        out_channels=2048,
        temperature=0.1,
    ),
    physical_heads=dict(
        depth=dict(
            type='DepthHead', decoder=dict(type='DeconvDecoder'), loss_weight=5
        ),
        contour=dict(
            type='ContourHead',
            decoder=dict(type='DeconvDecoder'),
            loss_weight=1,
        ),
        normal=dict(
            type='NormalHead',
            decoder=dict(type='DeconvDecoder'),
            loss_weight=10,
        ),
    ),
    physical_weight=0.7,  # lambda
)
