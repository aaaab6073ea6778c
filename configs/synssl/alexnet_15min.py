# The one-hour recipe with a quarter of its rooms and steps.
_base_ = 'alexnet_1h.py'

rooms = dict(dataset=dict(render=dict(scenes=200)))
train_dataloader = val_dataloader = test_dataloader = rooms
train_cfg = dict(max_iters=850, val_interval=850)
