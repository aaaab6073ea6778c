# The paper's recipe on rendered pairs of views. For SceneNet's scale:
#   mmsynssl render data/rendered --scenes 17000 --pairs 150 --size 320x240
_base_ = 'alexnet_scenenet.py'

train_dataloader = dict(
    dataset=dict(data_root='{{$MMSYNSSL_DATA:data}}/rendered')
)
val_dataloader = dict(
    dataset=dict(data_root='{{$MMSYNSSL_DATA:data}}/rendered')
)
test_dataloader = val_dataloader
