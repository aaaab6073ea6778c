# Table 6, row 3: lambda = 0.0, with adaptation.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=0.0)
