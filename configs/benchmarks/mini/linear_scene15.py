# Linear probes on Scene-15, as a small substitute for Places.
_base_ = 'linear_imagenette.py'

model = dict(head=dict(num_classes=15, window=150))
data = dict(data_root='{{$MMSYNSSL_DATA:data}}/scene15')
train_dataloader = dict(dataset=data)
val_dataloader = dict(dataset=data)
test_dataloader = val_dataloader

train_cfg = dict(max_iters=280)
