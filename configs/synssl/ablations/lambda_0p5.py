# Table 6, row 5: lambda = 0.5, with adaptation.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=0.5)
