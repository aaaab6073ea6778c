# Table 6, row 2: the contrastive task alone, without adaptation.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=0.0)
default_hooks = dict(adaptation=dict(loss_weight=0))
