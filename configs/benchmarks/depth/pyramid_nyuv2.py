# Depth on NYUv2's 795 and 654 labeled frames.
_base_ = '_pyramid.py'

frames = dict(
    type='mmsynssl.NYUv2DepthDataset',
    data_root='{{$MMSYNSSL_DATA:data}}/nyuv2',
)
train_dataloader = dict(dataset=dict(**frames, split='train'))
test_dataloader = dict(dataset=dict(**frames, split='test'))
