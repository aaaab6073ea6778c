# Table 2's protocol on Places365, which has replaced Places205.
_base_ = 'linear_imagenet.py'

model = dict(head=dict(num_classes=365))
data = dict(
    type='mmsynssl.Places365', data_root='{{$MMSYNSSL_DATA:data}}/places365'
)
train_dataloader = dict(dataset=data)
val_dataloader = dict(dataset=data)
test_dataloader = val_dataloader
