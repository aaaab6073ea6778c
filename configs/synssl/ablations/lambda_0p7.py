# Table 6, rows 6 and 10: lambda = 0.7, which is the full method.
_base_ = '../alexnet_scenenet.py'

model = dict(physical_weight=0.7)
