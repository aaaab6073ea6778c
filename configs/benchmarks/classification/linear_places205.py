# Table 2, whose baselines were all scored on Places205.
_base_ = 'linear_imagenet.py'

model = dict(head=dict(num_classes=205))
data = dict(
    type='mmsynssl.Places205', data_root='{{$MMSYNSSL_DATA:data}}/places205'
)
train_dataloader = dict(dataset=data)
val_dataloader = dict(dataset=data)
test_dataloader = val_dataloader
