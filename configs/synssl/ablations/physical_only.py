# Table 6, row 1: the physical tasks alone, without adaptation.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=1.0)
default_hooks = dict(adaptation=dict(loss_weight=0))
