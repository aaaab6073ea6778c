# Writes the PNGs that VOC's evaluation server takes, for `mmsynssl test`.
# It fits the checkpoints of every voc_*.py but voc_imagenet.py, for which
# that file goes in `_base_`.
_base_ = 'voc_scratch.py'

test_dataloader = dict(
    dataset=dict(
        split='test',
        pipeline=[
            dict(type='mmsynssl.LoadUprightImage'),
            dict(type='mmsynssl.ResizeWithLabels', scale=(224, 224)),
            dict(type='PackSegInputs'),
        ],
    )
)
test_evaluator = dict(
    format_only=True, output_dir='results/VOC2012/Segmentation/comp6_test_cls'
)
