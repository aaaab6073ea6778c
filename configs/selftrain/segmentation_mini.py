# The settings of normals_mini.py, on NYUv2's 13 classes.
_base_ = ['_mini.py', '../benchmarks/segmentation/_nyuv2_small.py']

model = dict(type='EncoderDecoder', decode_head=dict(num_classes=13))

load = [dict(type='mmsynssl.LoadUprightImage'), dict(type='mmsynssl.LoadMask')]
pack = dict(type='PackSegInputs')
train_pipeline = [
    dict(type='mmsynssl.KeepInMemory', transforms=load),
    _base_.window,
    dict(type='RandomFlip', prob=0.5),
    _base_.colours,
    pack,
]
test_pipeline = [load[0], _base_.shrink, load[1], pack]
train_dataloader = dict(
    global_batch_size=16,
    dataset=dict(pipeline=train_pipeline),
)
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
val_cfg = val_dataloader = val_evaluator = None

train_cfg = dict(max_iters=300)
# The masks are of NYUv2's test frames, so its training frames are unlabeled
# images of other rooms.
selftrain = dict(photos='{{$MMSYNSSL_DATA:data}}/nyuv2/train/img')
