# geometry-small, tested on the images/, depth/ and camera.json of rgbd/test.
_base_ = 'geometry_small.py'

test_dataloader = dict(
    batch_size=1,
    dataset=dict(
        _delete_=True,
        type='mmsynssl.RGBDDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/rgbd/test',
        test_mode=True,
        pipeline=[
            dict(type='mmsynssl.LoadUprightImage'),
            _base_.resize,
            dict(type='mmsynssl.LoadDepth'),
            _base_.pack,
        ],
    ),
)
test_evaluator = [dict(type='mmsynssl.DepthMetric')]
