# Table 6, row 7: lambda = 1.0, with adaptation.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=1.0)
