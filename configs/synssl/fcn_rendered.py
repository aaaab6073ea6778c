# Pre-training for She & Xu's Table 5: an FCN with skip connections. Rendered
# views replace their half a million images of SUNCG:
#   mmsynssl render data/rendered --scenes 5000 --pairs 50 --size 320x240
# Fine-tune it with configs/benchmarks/normals/fcn_whole_nyuv2.py.
_base_ = 'alexnet_rendered.py'

decoder = dict(_delete_=True, type='PatchDecoder', scale=4)
model = dict(
    neck=dict(
        _delete_=True,
        type='LightTop',
        channels=512,
        skips=[1, 0],
        skip_channels=[256, 128],
    ),
    contrastive_head=dict(in_index=0),
    physical_heads=dict(
        depth=dict(decoder=decoder),
        contour=dict(decoder=decoder),
        normal=dict(decoder=decoder),
    ),
)
# 50 epochs of 250,000 pairs.
train_cfg = dict(max_iters=50 * 250_000 // 256)
