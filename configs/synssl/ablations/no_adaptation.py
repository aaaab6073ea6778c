# Table 6, row 9: both tasks, without adaptation.
_base_ = '../alexnet_scenenet.py'

default_hooks = dict(adaptation=dict(loss_weight=0))
