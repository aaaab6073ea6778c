# Table 6, row 4: lambda = 0.3, with adaptation.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=0.3)
