# Table 6, row 8: two random frames of a trajectory in place of a view pair.
_base_ = '../alexnet_scenenet.py'

train_dataloader = dict(dataset=dict(pairing='frames'))
