# segmentation_dinov2_1h.py for indoor images with NYUv2's 13 classes. Rendered
# rooms are a second labeled source, which covers the classes that the masks
# rarely show. DINOv2 runs once on each view, so there are few of them.
_base_ = 'segmentation_dinov2_1h.py'

selftrain = dict(
    rooms=dict(
        render=dict(
            scenes=120,
            pairs=1,
            size=(256, 192),
            quality='draft',
            max_yaw=45,
            fov=(52, 85),
            roll=(-6, 6),
            pitch=(-32, 6),
            camera_height=(0.9, 1.8),
        )
    ),
    labeled_fraction=0.25,
)
