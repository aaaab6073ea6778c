# NYUv2 with images of 336 x 256 and labels of 168 x 128, for scoring only.
nyuv2 = dict(
    _delete_=True,
    type='mmsynssl.RGBDDataset',
    data_root='{{$MMSYNSSL_DATA:data}}/nyuv2/test',
    data_prefix=dict(
        img_path='img_large', depth_path='depth_relative', normal_path='norm'
    ),
    camera=dict(fov=56.8),
    relative=True,
    convention='away',
    metainfo=dict(ground_truth='plane-fit-small', mask='non-black'),
    test_mode=True,
)
load_image = dict(type='mmsynssl.LoadUprightImage')
load_labels = [
    dict(type='mmsynssl.LoadDepth'),
    dict(type='mmsynssl.LoadNormals'),
    dict(type='mmsynssl.PackGeometryInputs'),
]
