# The teacher of normals_joined.py with a ResNet-18 that ImageNet's labels
# trained. MMSYNSSL_PRETRAINED is timm's resnet18.a1_in1k, or other weights.
_base_ = 'normals_joined.py'

model = dict(
    backbone=dict(
        network=dict(_delete_=True, type='mmpretrain.ResNet', depth=18),
        init_cfg=dict(
            checkpoint='{{$MMSYNSSL_PRETRAINED:resnet18/model.safetensors}}'
        ),
    ),
    # One more skip, since it has one more stage.
    decode_head=dict(skips=[2, 1, 0], skip_channels=[128, 64, 32]),
    transfer_decoder=False,
)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=2e-3, weight_decay=0.05)
)
