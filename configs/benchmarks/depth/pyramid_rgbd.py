# Depth on rgbd/train and rgbd/test, each with images/, depth/ and camera.json.
_base_ = '_pyramid.py'

train_dataloader = dict(
    dataset=dict(
        type='mmsynssl.RGBDDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/rgbd/train',
    )
)
test_dataloader = dict(
    dataset=dict(
        type='mmsynssl.RGBDDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/rgbd/test',
    )
)
