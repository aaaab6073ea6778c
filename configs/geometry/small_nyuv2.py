# geometry-small, tested on NYUv2.
_base_ = ['geometry_small.py', '_nyuv2.py']

pipeline = [_base_.load_image, _base_.resize, *_base_.load_labels]
test_dataloader = dict(dataset=dict(_base_.nyuv2, pipeline=pipeline))
